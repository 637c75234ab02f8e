#include "actors/sim/history.hpp"

#include "actors/protocol/addresses.hpp"

namespace baton::trace {

using namespace actors;

void TryLog::note(const msg::Process& front, const Message& message, Duration time) {
  const auto find = [&](std::uint64_t request) {
    const auto found = open_.find({front.counter(), request});
    return found == open_.end() ? nullptr : &history_.tries[found->second];
  };
  if (const auto* submit = dynamic_cast<const msg::Submit*>(&message)) {
    start_ = start_.value_or(time);
    open_[{front.counter(), submit->request()}] = history_.tries.size();
    history_.tries.push_back({.submit = *submit, .arrived = time - *start_});
  } else if (const auto* token = dynamic_cast<const msg::Token*>(&message)) {
    Try* known = find(token->attempt().request());
    if (known != nullptr && ++known->tokens == 1) known->first_token = time - start_.value();
  } else if (const auto* ended = dynamic_cast<const msg::Ended*>(&message)) {
    Try* known = find(ended->request());
    if (known == nullptr) return;  // It came before the trace begins.
    known->ended = time - start_.value();
    known->cause = ended->ending().cause();
  } else if (const auto* turned_away = dynamic_cast<const msg::TurnedAway*>(&message)) {
    history_.turned_away += turned_away->cause() == msg::CAUSE_OVERLOADED ? 1 : 0;
  }
}

History read_history(const std::vector<Segment>& segments) {
  History history;
  TryLog tries(history);
  for (const Segment& segment : segments) {
    const msg::Process& process = segment.header.process();
    read_segment(segment, [&](const Turn& turn) {
      if (turn.actor == gateway(process).address) tries.note(process, *turn.input.parse(), turn.wall_time);
      auto done = turn.input.as<msg::StepDone>();
      if (!done || turn.actor != leader(process).address) return;
      done->clear_tokens();
      history.steps.push_back(std::move(*done));
    });
  }
  return history;
}

}  // namespace baton::trace
