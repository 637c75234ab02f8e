#include "actors/sim/history.hpp"

#include <algorithm>

#include "actors/protocol/addresses.hpp"

namespace baton::trace {

using namespace actors;

namespace {

// A try with the body of a submitted one is the same request. Any other is taken to be like the submitted one
// that is next in size, with a prompt of its own in proportion to its bytes.
void guess_unread(std::vector<Try>& tries) {
  std::map<std::uint64_t, const msg::Submit*> by_fingerprint;
  std::map<std::int64_t, const msg::Submit*> by_bytes;
  for (const Try& each : tries) {
    if (each.was_turned_away) continue;
    by_fingerprint[each.submit.body().fingerprint()] = &each.submit;
    by_bytes[each.submit.body().bytes()] = &each.submit;
  }
  by_fingerprint.erase(0);
  std::uint64_t unread = 0;
  for (Try& each : tries) {
    if (!each.was_turned_away || by_bytes.empty()) continue;
    const msg::Body body = each.submit.body();
    if (const auto same = by_fingerprint.find(body.fingerprint()); same != by_fingerprint.end()) {
      each.submit = *same->second;
      continue;
    }
    const auto larger = by_bytes.lower_bound(body.bytes());
    const auto& [bytes, alike] = larger == by_bytes.end() ? *by_bytes.rbegin() : *larger;
    const std::int64_t tokens =
        bytes == 0 ? alike->prompt().count() : alike->prompt().count() * body.bytes() / bytes;
    each.submit.set_request(~++unread);
    each.submit.mutable_prompt()->set_count(static_cast<int>(std::max<std::int64_t>(tokens, 1)));
    each.submit.set_max_new_tokens(alike->max_new_tokens());
    each.submit.set_runs_to_limit(alike->runs_to_limit());
  }
}

}  // namespace

void TryLog::note(const msg::Address& to, const Message& message, Duration time) {
  const msg::Process& front = to.process();
  const bool is_for_edge = to == http_edge(front).address;
  if (!is_for_edge && to != gateway(front).address) return;
  const auto find = [&](std::uint64_t request) {
    const auto found = open_.find({front.boot(), front.counter(), request});
    return found == open_.end() ? nullptr : &history_.tries[found->second];
  };
  const auto note_token = [&](const msg::Token& token) {
    Try* known = find(token.attempt().request());
    if (known != nullptr && ++known->tokens == 1) known->first_token = time - start_.value();
  };
  if (const auto* submit = dynamic_cast<const msg::Submit*>(&message);
      submit != nullptr && !submit->has_recheck()) {
    start_ = start_.value_or(time);
    open_[{front.boot(), front.counter(), submit->request()}] = history_.tries.size();
    history_.tries.push_back({.submit = *submit, .arrived = time - *start_});
  } else if (const auto* tokens = dynamic_cast<const msg::Tokens*>(&message);
             tokens != nullptr && is_for_edge) {
    std::ranges::for_each(tokens->tokens(), note_token);
  } else if (const auto* token = dynamic_cast<const msg::Token*>(&message); token != nullptr && is_for_edge) {
    note_token(*token);  // In the traces of fda1852.
  } else if (const auto* ended = dynamic_cast<const msg::Ended*>(&message); ended != nullptr && is_for_edge) {
    Try* known = find(ended->request());
    if (known == nullptr) return;  // It came before the trace begins.
    known->ended = time - start_.value();
    known->cause = ended->ending().cause();
  } else if (const auto* turned_away = dynamic_cast<const msg::TurnedAway*>(&message)) {
    if (turned_away->cause() != msg::CAUSE_OVERLOADED && turned_away->cause() != msg::CAUSE_HANG_UP) return;
    start_ = start_.value_or(time);
    const Duration now = time - *start_;
    history_.tries.push_back({.was_turned_away = true,
                              .arrived = std::max(now - Duration(turned_away->age()), Duration::zero()),
                              .ended = now,
                              .cause = turned_away->cause()});
    *history_.tries.back().submit.mutable_body() = turned_away->body();
    history_.tries.back().submit.mutable_tenant()->set_name(turned_away->tenant());
  }
}

History read_history(const std::vector<Segment>& segments) {
  History history;
  TryLog tries(history);
  for (const Segment& segment : segments) {
    const msg::Process& process = segment.header.process();
    read_segment(segment, [&](const Turn& turn) {
      if (turn.actor == gateway(process).address) {
        tries.note(turn.actor, *turn.input.parse(), turn.wall_time);
        for (const Recorded& output : turn.outputs) {
          if (output.peer == http_edge(process).address)
            tries.note(output.peer, *output.parse(), turn.wall_time);
        }
      }
      auto done = turn.input.as<msg::StepDone>();
      if (!done || turn.actor != leader(process).address) return;
      done->clear_tokens();
      history.steps.push_back(std::move(*done));
    });
  }
  std::erase_if(history.tries,
                [](const Try& each) { return each.ended && each.cause == msg::CAUSE_DEFERRED; });
  std::ranges::stable_sort(history.tries, {}, &Try::arrived);
  guess_unread(history.tries);
  return history;
}

}  // namespace baton::trace
