// The replayer is the third runtime, besides production and the simulator. It runs the real cores on a
// trace's inputs, and compares their outputs with the recorded outputs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>

#include "actors/observe/trace/reader.hpp"
#include "actors/runtime/actor.hpp"
#include "config/config.hpp"
#include "messages/console.pb.h"

namespace baton::trace {

// A replayed output that differs from the recorded output. what() shows the input and both outputs.
class Difference : public std::runtime_error {
 public:
  Difference(const std::string& message, WallTime time) : std::runtime_error(message), at(time) {}

  WallTime at;
};

class Replayer {
 public:
  // Stops every process at `until`. Throws the earliest Difference, or DamagedTrace.
  void replay(const std::vector<Segment>& segments, WallTime until);

  std::int64_t inputs() const { return inputs_; }
  std::int64_t outputs() const { return outputs_; }
  WallTime last_time() const { return last_time_; }

  // The survey that the console would have taken at the time where the replay stopped.
  msg::Survey survey(const std::string& inspect) const;

 private:
  using Tenths = std::chrono::duration<std::int64_t, std::deci>;

  struct Process {
    msg::SegmentHeader header;
    config::Config config;
    std::map<std::string, std::unique_ptr<actors::Actor>> actors;  // By path.
    WallTime last_turn{};
  };

  void replay(const Segment& segment, WallTime until);
  Process& begin(const Segment& segment);
  static actors::Actor& actor_at(Process& process, const std::string& path);
  void run_turn(Process& process, const Segment& segment, const Turn& turn);
  const msg::Process& coordinating_node() const;
  bool was_frozen(const Process& process, WallTime at) const;
  std::optional<WallTime> moment_for(const msg::Process& worker, WallTime at) const;
  void add_to_survey(msg::Survey& survey, const msg::Child& child, WallTime at,
                     const std::string& inspect) const;

  std::map<std::string, Process> processes_;           // By their serialized ids.
  std::map<std::string, std::set<Tenths>> posted_to_;  // When messages were sent to each process.
  std::map<std::uint64_t, WallTime> last_heard_;       // By boot: when another node last heard from each.
  std::optional<WallTime> stopped_at_;                 // Unset if the trace ended first.
  msg::Process node_;
  std::int64_t inputs_ = 0;
  std::int64_t outputs_ = 0;
  WallTime last_time_{};
};

}  // namespace baton::trace
