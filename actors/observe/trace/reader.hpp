// Reads a folder of trace segments, even while a cluster writes to it. Every call may throw DamagedTrace.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "actors/observe/trace/segment.hpp"
#include "actors/runtime/context.hpp"

namespace baton::trace {

// Microseconds since 1970.
using WallTime = std::chrono::microseconds;

struct Segment {
  std::filesystem::path path;
  msg::SegmentHeader header;
  WallTime ends_by = WallTime::max();  // When the same process began its next segment.

  WallTime begins_at() const { return WallTime(header.origin() + header.begins_at()); }
};

// A message as it was recorded.
struct Recorded {
  msg::Address peer;
  std::string type;
  std::string body;

  template <class M>
  std::optional<M> as() const {
    M message;
    return type == M::descriptor()->full_name() && message.ParseFromString(body) ? std::optional(message)
                                                                                 : std::nullopt;
  }
  actors::MessagePtr parse() const;
  std::string short_type() const { return type.substr(type.rfind('.') + 1); }
  // The message on one line, with only the size of page keys and other bytes fields.
  std::string text() const;
};

// One input of one actor, and the actor's outputs in response.
struct Turn {
  actors::Time time{};
  WallTime wall_time{};
  std::size_t offset = 0;
  msg::Address actor;
  Recorded input;
  std::vector<Recorded> outputs;
  std::vector<std::uint64_t> randoms;
  bool is_finished = false;  // False if the process died during this turn.
};

// The segments in the folder and its subfolders, oldest first, with times on the clock of the front's node.
// Throws std::runtime_error if there are none.
std::vector<Segment> list_segments(const std::filesystem::path& folder);

// Keeps the segments of one run: the latest `baton up` of the front's node that had begun by `at`, and that
// run's workers.
std::vector<Segment> segments_of_run(std::vector<Segment> segments, WallTime at = WallTime::max());

// The time from which the trace is complete: no process's segments after it have been removed.
WallTime whole_from(const std::vector<Segment>& segments);

void read_segment(const Segment& segment, const std::function<void(const Turn&)>& on_turn,
                  const std::function<void(const Recorded&)>& on_snapshot = {});

// Formats a time as the log does.
std::string format_time(WallTime time);

}  // namespace baton::trace
