#include "actors/front/gateway/coordinator_link.hpp"

#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

using namespace std::chrono_literals;

constexpr Duration retry_interval = 100ms;
// A new coordinator hears of the groups one by one. For this long the gateway goes by the largest pools that
// it knew, so that it refuses no request as too long which fitted a moment ago.
constexpr Duration time_to_settle = 3s;
constexpr Duration wait_for_first_gate = 2s;

void copy_numerics(const msg::Gate& from, msg::Gate& to) {
  to.set_numerics_ids(from.numerics_ids());
  to.set_all_numerics_ids(from.all_numerics_ids());
}

void widen_limits(const msg::Gate& from, msg::Gate& to) {
  to.set_max_prompt_tokens(std::max(to.max_prompt_tokens(), from.max_prompt_tokens()));
  to.set_max_total_tokens(std::max(to.max_total_tokens(), from.max_total_tokens()));
  to.set_usual_total_tokens(std::max(to.usual_total_tokens(), from.usual_total_tokens()));
}

}  // namespace

msg::Ending no_coordinator() {
  return make_ending(msg::CAUSE_UNAVAILABLE, "the gateway has no coordinator", 1s);
}

CoordinatorLink::CoordinatorLink(const msg::Gate& first_gate, Duration longest_silence, Duration max_pause)
    : pulse_(longest_silence), max_pause_(max_pause) {
  *state_.mutable_earlier_gate() = first_gate;
}

void CoordinatorLink::follow(const msg::Process* coordinator, Time now) {
  lose(now);
  state_.clear_coordinator();
  if (coordinator != nullptr) *state_.mutable_coordinator() = *coordinator;
  state_.set_next_call_at(now.count());
}

void CoordinatorLink::lose(Time now) {
  if (!is_enlisted()) return;
  // A session that never got a gate is only a try, and does not start the requests' wait afresh.
  if (state_.has_gate()) {
    *state_.mutable_earlier_gate() = gate(now).value();
    state_.set_lost_at(now.count());
  }
  state_.clear_gate();
  state_.set_is_enlisted(false);
  state_.set_next_call_at((now + retry_interval).count());
}

bool CoordinatorLink::keep_up(Context& context) {
  const bool begins = !is_enlisted();
  if (!state_.has_coordinator() || context.now() < Time(state_.next_call_at()) ||
      (!begins && !is_remote(context)))
    return false;
  if (begins) {
    state_.set_session(state_.session() + 1);
    state_.set_is_enlisted(true);
    context.watch(state_.coordinator());
  }
  msg::Enlist enlist;
  enlist.set_session(state_.session());
  send(context, std::move(enlist));
  state_.set_next_call_at((context.now() + pulse_.tick()).count());
  return begins;
}

std::optional<Time> CoordinatorLink::next_alarm(const Context& context) const {
  std::optional<Time> next;
  if (state_.has_coordinator() && (!is_enlisted() || is_remote(context))) next = Time(state_.next_call_at());
  // The times at which gate() changes by itself.
  const Time settles_at(state_.settles_at());
  for (const Time time : state_.has_gate() ? std::array{settles_at, settles_at}
                                           : std::array{wait_for_first_gate, lost_at() + longest_wait()}) {
    if (time > context.now()) next = earlier_of(next, time);
  }
  return next;
}

Duration CoordinatorLink::longest_wait() const {
  return state_.earlier_gate().has_max_wait() ? Duration(state_.earlier_gate().max_wait()) : max_pause_;
}

void CoordinatorLink::note(const msg::Gate& gate, Time now) {
  if (!state_.has_gate() && state_.has_heard()) state_.set_settles_at((now + time_to_settle).count());
  state_.set_has_heard(true);
  *state_.mutable_gate() = gate;
}

std::optional<msg::Gate> CoordinatorLink::gate(Time now) const {
  const msg::Gate& earlier = state_.earlier_gate();
  if (state_.has_gate()) {
    msg::Gate gate = state_.gate();
    if (gate.max_total_tokens() == 0) copy_numerics(earlier, gate);
    if (gate.max_total_tokens() == 0 || now < Time(state_.settles_at())) widen_limits(earlier, gate);
    return gate;
  }
  if (!state_.has_heard() && now < wait_for_first_gate) return std::nullopt;
  msg::Gate gate = earlier;
  gate.set_serving(false);
  gate.set_reason(no_coordinator().reason());
  gate.clear_refusal();
  if (now >= lost_at() + longest_wait()) *gate.mutable_refusal() = no_coordinator();
  return gate;
}

}  // namespace baton::actors
