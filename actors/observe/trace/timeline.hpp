// The timeline of one request, built from a trace: its stages, and the messages about it that each actor
// received.
#pragma once

#include <string>
#include <vector>

#include "actors/observe/trace/reader.hpp"

namespace baton::trace {

struct Timeline {
  // A message to an actor, or a run of the same message.
  struct Event {
    actors::Duration first{};  // Since the request arrived.
    actors::Duration last{};
    std::string actor;
    std::string message;
    int count = 1;
  };

  struct Stage {
    std::string name;
    actors::Duration begins{};
    actors::Duration ends{};
    std::vector<std::string> groups;
  };

  std::string name;
  std::string client_id;
  WallTime arrived_at{};
  std::string ending;  // The log line of the request's ending. Empty if it has not ended.
  std::vector<Stage> stages;
  std::vector<Event> events;
};

// The timeline of the last request with this id or X-Request-ID. Throws std::runtime_error if the trace has
// no such request.
Timeline find_timeline(const std::vector<Segment>& segments, const std::string& id);

std::string to_text(const Timeline& timeline);
std::string to_json(const Timeline& timeline);

}  // namespace baton::trace
