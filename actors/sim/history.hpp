// What a trace says of its clients and of the speed of its groups, which is all that a what-if needs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/observe/trace/reader.hpp"
#include "messages/rank.pb.h"

namespace baton::trace {

// One request, submitted or turned away by the gateway. Times count from the first one's arrival.
struct Try {
  msg::Submit submit;  // If it was turned away: only its body, until read_history() has filled in the rest.
  bool was_turned_away = false;
  actors::Duration arrived{};
  std::optional<actors::Duration> first_token;
  std::optional<actors::Duration> ended;
  msg::Cause cause{};
  int tokens = 0;

  bool is_complete() const {
    return ended &&
           (cause == msg::CAUSE_LENGTH || cause == msg::CAUSE_END_TOKEN || cause == msg::CAUSE_STOP_STRING);
  }
  bool gave_up() const { return ended && cause == msg::CAUSE_HANG_UP && !first_token; }
};

struct History {
  std::vector<Try> tries;  // In order of arrival.
  std::vector<msg::StepDone> steps;
};

// Gathers the tries from what a gateway gets from its edge and sends to it, in a trace or in the simulator.
class TryLog {
 public:
  explicit TryLog(History& history) : history_(history) {}
  void note(const msg::Address& to, const actors::Message& message, actors::Duration time);

 private:
  History& history_;
  std::optional<actors::Duration> start_;
  std::map<std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>, std::size_t>
      open_;  // By gateway and number.
};

// The tries that were turned away are given the likeliest prompts, since the gateway never tokenized them.
History read_history(const std::vector<Segment>& segments);

}  // namespace baton::trace
