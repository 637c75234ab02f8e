// One request's way through all its actors, as the trace has it.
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
  std::string ending;  // Its line in the log. Empty while it lives.
  std::vector<Stage> stages;
  std::vector<Event> events;
};

// Of the last request with this id or X-Request-ID. Throws std::runtime_error if the trace has none.
Timeline find_timeline(const std::vector<Segment>& segments, const std::string& id);

std::string to_text(const Timeline& timeline);
std::string to_json(const Timeline& timeline);

}  // namespace baton::trace
