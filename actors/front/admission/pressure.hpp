// How hard the cluster is pressed, from its recent refusals and from clients that give up. That decides how
// long a new request may wait.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "actors/protocol/time.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Pressure {
 public:
  explicit Pressure(const config::Admission& limits) : limits_(limits) {}

  Duration moment() const { return Duration(limits_.max_wait) / 20; }
  Duration short_wait() const { return Duration(limits_.max_wait) / 5; }
  // The rest of max_wait is a margin, in case the forecast is wrong.
  Duration long_wait() const { return limits_.max_wait - short_wait(); }

  // A queue is there to keep the groups busy. While requests are being turned away, it only has to last until
  // the next one comes, and a longer queue would add nothing but delay. So it holds two of the gaps between
  // refusals.
  Duration allowed_wait(Time now) const {
    if (patience(now)) return short_wait();
    const double two_gaps = 2 * in_seconds(limits_.max_wait) / std::max(refusals_at(now), 1.0);
    return std::clamp(from_seconds(two_gaps), short_wait(), long_wait());
  }

  // Whether a request was refused within about max_wait.
  bool is_refusing(Time now) const { return refusals_at(now) > 0.4; }
  bool is_shedding(Time now) const { return allowed_wait(now) < long_wait(); }

  // Whether many requests have been refused with no break, for long enough that this is not one burst.
  bool is_flooded(Time now) const {
    return allowed_wait(now) == short_wait() && now - last_refusal_at_ < moment() &&
           last_refusal_at_ - refusing_since_ >= moment();
  }

  // For Constraints. In overload there is always another prompt that could share a long prompt's steps. The
  // long prompt would then take twice its time, and its client might leave. Only quick prompts are worth
  // that.
  double longest_pass(Time now) const {
    return is_refusing(now) ? in_seconds(moment()) : std::numeric_limits<double>::infinity();
  }

  // While clients are giving up in the queue: how long the last one stayed.
  std::optional<Duration> patience(Time now) const {
    return now < clients_leave_until_ ? std::optional(patience_) : std::nullopt;
  }

  // Clients stop giving up as soon as the queue is short. If that ended the pressure, the queue would grow
  // again, so each refusal prolongs it.
  void note_refusal(Time now) {
    constexpr double most_refusals = 20;  // So that the queue is back to normal soon after a flood.
    refusals_ = std::min(refusals_at(now) + 1, most_refusals);
    if (now - last_refusal_at_ >= moment()) refusing_since_ = now;
    last_refusal_at_ = now;
    if (now < clients_leave_until_) clients_leave_until_ = now + limits_.max_wait;
  }

  // Whatever the forecast says, clients that give up show that the queue is too long.
  void note_withdrawal(const msg::Withdraw& withdraw, Time now) {
    if (Duration(withdraw.gave_up_after()) <= short_wait()) return;
    clients_leave_until_ = now + limits_.max_wait;
    patience_ = Duration(withdraw.patience());
  }

  void save(msg::AdmissionState& state) const {
    state.set_recent_refusals(refusals_);
    state.set_last_refusal_at(last_refusal_at_.count());
    state.set_refusing_since(refusing_since_.count());
    state.set_clients_leave_until(clients_leave_until_.count());
    state.set_patience(patience_.count());
  }

  void restore(const msg::AdmissionState& state) {
    refusals_ = state.recent_refusals();
    last_refusal_at_ = Time(state.last_refusal_at());
    refusing_since_ = Time(state.refusing_since());
    clients_leave_until_ = Time(state.clients_leave_until());
    patience_ = Duration(state.patience());
  }

 private:
  // A count that decays over max_wait.
  double refusals_at(Time now) const {
    return refusals_ * std::exp(-in_seconds(now - last_refusal_at_) / in_seconds(limits_.max_wait));
  }

  const config::Admission& limits_;
  double refusals_ = 0;
  Time last_refusal_at_{};
  Time refusing_since_{};  // With less than a moment between refusals.
  Time clients_leave_until_{};
  Duration patience_{};
};

}  // namespace baton::actors
