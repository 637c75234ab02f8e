// A story is a file of commands, each run of which is followed by "----", what happened, and a blank line.
// BATON_REWRITE_STORIES=1 writes what happens now into the files, to be reviewed as a diff.
#include "tests/actors/sim/story.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace baton::sim {
namespace {

std::string retell(const std::string& text) {
  Story story;
  std::istringstream lines(text);
  std::string retold;
  std::string events;
  for (std::string line; std::getline(lines, line);) {
    retold += line + "\n";
    if (line == "----") {
      retold += std::exchange(events, {});
      while (std::getline(lines, line) && !line.empty()) continue;
      if (lines) retold += "\n";
    } else if (!line.empty() && !line.starts_with('#')) {
      events += story.play(line);
    }
  }
  return retold + events;
}

TEST_CASE("each story happens as it is written") {
  int stories = 0;
  for (const auto& file : std::filesystem::directory_iterator(BATON_STORIES)) {
    INFO(file.path().filename());
    std::ostringstream text;
    text << std::ifstream(file.path()).rdbuf();
    const std::string retold = retell(text.str());
    if (std::getenv("BATON_REWRITE_STORIES") != nullptr) std::ofstream(file.path()) << retold;
    CHECK(retold == text.str());
    stories += 1;
  }
  CHECK(stories > 0);
}

// llm-d 187: an abort raced the end of prefill, and freed twice.
TEST_CASE("a cancel that comes twice frees everything, at whatever moment it comes") {
  int hang_ups = 0;
  for (int moment = 0;; ++moment) {
    INFO("after ", moment, " events");
    Story story;
    for (const char* line :
         {"group prefill tp=2", "group decode tp=2", "start", "submit A prompt=20 new=3"}) {
      story.play(line);
    }
    for (int event = 0; event < moment; ++event) story.simulation().world().clock().run_next();
    story.play("hang_up A");
    story.play("settle");
    if (!story.simulation().tally().endings.contains(msg::CAUSE_HANG_UP)) break;
    hang_ups += 1;
  }
  CHECK(hang_ups > 100);
}

}  // namespace
}  // namespace baton::sim
