#include "actors/observe/trace/perfetto.hpp"

#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <map>

#include "actors/front/gateway/http/json_text.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::trace {
namespace {

using http::json_string;

class Exporter {
 public:
  explicit Exporter(std::ostream& out) : out_(out) {}

  void add(const Turn& turn) {
    const int process = number_of(actors::unique_name(turn.actor.process()));
    const auto done = turn.input.as<msg::StepDone>();
    if (done && turn.actor == actors::executor(turn.actor.process()).address) add_step(process, turn, *done);
    if (turn.actor == actors::gateway(turn.actor.process()).address) add_stage(process, turn);
    for (const Recorded& output : turn.outputs) {
      if (const auto logged = output.as<msg::LogLine>())
        write("i", logged->line(), process, turn.wall_time, R"("s":"p")");
    }
  }

 private:
  struct Request {
    std::string name;
    std::string stage;
  };

  int number_of(const std::string& process) {
    const auto [entry, is_new] = processes_.try_emplace(process, processes_.size() + 1);
    if (is_new)
      write("M", "process_name", entry->second, {},
            fmt::format(R"("args":{{"name":{}}})", json_string(process)));
    return entry->second;
  }

  // The executor hears of a step a moment after its end, and slices on one track must not overlap.
  void add_step(int process, const Turn& turn, const msg::StepDone& done) {
    const WallTime begins = std::max(turn.wall_time - WallTime(done.duration()),
                                     std::exchange(last_step_[process], turn.wall_time));
    write("X", done.prompt_tokens() > 0 ? "prefill" : "decode", process, begins,
          fmt::format(R"("dur":{},"args":{{"prompt_tokens":{},"decode_tokens":{},"waited_us":{}}})",
                      (turn.wall_time - begins).count(), done.prompt_tokens(), done.decode_tokens(),
                      done.waited()));
  }

  void add_stage(int process, const Turn& turn) {
    const auto key_of = [&](std::uint64_t request) {
      return fmt::format("{:x}.{}.{}", turn.actor.process().boot(), turn.actor.process().counter(), request);
    };
    const auto mark = [&](const char* phase, const std::string& key, const std::string& name) {
      if (!name.empty())
        write(phase, name, process, turn.wall_time, fmt::format(R"("cat":"request","id":"{}")", key));
    };
    if (const auto submit = turn.input.as<msg::Submit>(); submit && !submit->has_recheck()) {
      const std::string key = key_of(submit->request());
      mark("b", key, requests_[key].name = submit->name());
    } else if (const auto progress = turn.input.as<msg::Progress>();
               progress && requests_.contains(key_of(progress->request()))) {
      const std::string key = key_of(progress->request());
      mark("e", key, requests_[key].stage);
      mark("b", key, requests_[key].stage = actors::stage_name(progress->stage()));
    }
    for (const Recorded& output : turn.outputs) {
      const auto ended = output.as<msg::Ended>();
      if (!ended) continue;
      const std::string key = key_of(ended->request());
      mark("e", key, requests_[key].stage);
      mark("e", key, requests_[key].name);
      requests_.erase(key);
    }
  }

  void write(std::string_view phase, std::string_view name, int process, WallTime time,
             std::string_view rest) {
    out_ << fmt::format(R"({}{{"ph":"{}","name":{},"pid":{},"tid":{},"ts":{},{}}})",
                        std::exchange(separator_, ",\n"), phase, json_string(name), process, process,
                        time.count(), rest);
  }

  std::ostream& out_;
  const char* separator_ = "";
  std::map<std::string, int> processes_;
  std::map<int, WallTime> last_step_;
  std::map<std::string, Request> requests_;
};

}  // namespace

void write_perfetto(const std::vector<Segment>& segments, const std::filesystem::path& file) {
  std::ofstream out(file);
  out << "{\"traceEvents\":[\n";
  Exporter exporter(out);
  for (const Segment& segment : segments)
    read_segment(segment, [&](const Turn& turn) { exporter.add(turn); });
  out << "\n]}\n" << std::flush;
  if (!out) throw std::runtime_error(fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
}

}  // namespace baton::trace
