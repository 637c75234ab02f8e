#include "actors/front/gateway/api/stop_matcher.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

namespace baton::http {
namespace {

std::string random_text(std::mt19937& random, std::size_t length) {
  std::string text;
  while (text.size() < length) text += "aab"[random() % 3];
  return text;
}

std::size_t first_match(const std::string& text, const std::vector<std::string>& stops) {
  std::size_t first = std::string::npos;
  for (const std::string& stop : stops) first = std::min(first, text.find(stop));
  return first;
}

std::size_t first_possible_match(const std::string& text, const std::vector<std::string>& stops) {
  for (std::size_t start = 0; start < text.size(); ++start) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(start))) return start;
    }
  }
  return text.size();
}

TEST_CASE("text is held back only while it may start a stop string") {
  StopMatcher matcher({"END"});
  CHECK(matcher.push("an E") == "an ");
  CHECK(matcher.push("N").empty());
  CHECK(matcher.push("T E") == "ENT ");
  CHECK_FALSE(matcher.matched());
  CHECK(matcher.finish() == "E");
}

TEST_CASE("of the matches that one piece completes, the first to start wins") {
  StopMatcher matcher({"bc", "abcd"});
  CHECK(matcher.push("xabcde") == "x");
  CHECK(matcher.matched());
  CHECK(matcher.finish().empty());
}

TEST_CASE("the matcher agrees with a plain search after every piece") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> stops = {random_text(random, 1 + random() % 8), random_text(random, 7)};
    StopMatcher matcher(stops);
    std::string text;
    std::string released;
    while (!matcher.matched() && text.size() < 60) {
      const std::string piece = random_text(random, random() % 5);
      text += piece;
      released += matcher.push(piece);
      const std::size_t match = first_match(text, stops);
      REQUIRE(matcher.matched() == (match != std::string::npos));
      REQUIRE(released == text.substr(0, matcher.matched() ? match : first_possible_match(text, stops)));
    }
  }
}

}  // namespace
}  // namespace baton::http
