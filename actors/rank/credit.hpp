// A leader's credit with the front (see msg::Credit). A leader that is out of credit plans no step, so a
// saturated front slows its groups down, and their tokens do not pile up in its mailboxes.
#pragma once

#include <algorithm>
#include <cmath>

#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class CreditAccount {
 public:
  // For a front that has just attached.
  void open(std::int64_t window) {
    state_.set_window(window);
    state_.clear_reported();
    state_.clear_asked();
    state_.clear_credited();
  }

  bool has_credit() const {
    return state_.window() == 0 || state_.reported() - state_.credited() < state_.window();
  }
  void grant(const msg::Credit& credit) { state_.set_credited(credit.reported()); }

  // Asks four times in a window, so that a front which keeps up answers before the credit runs out.
  void spend_on(msg::GroupReport& report) {
    if (state_.window() == 0 || std::ranges::none_of(report.news(), &msg::RoomNews::has_token)) return;
    state_.set_reported(state_.reported() + report.news_size() + report.load().sequences_size());
    if (4 * (state_.reported() - state_.asked()) < state_.window()) return;
    state_.set_asked(state_.reported());
    report.set_asks_credit_for(state_.reported());
  }

  // Whether the device is idle for lack of credit, from now on.
  void set_throttled(bool is_throttled, Time now) {
    if (is_throttled == state_.is_throttled()) return;
    constexpr double memory_seconds = 10;
    const double seconds = in_seconds(now - Time(state_.throttled_at()));
    state_.set_throttled_seconds(state_.throttled_seconds() * std::exp(-seconds / memory_seconds) +
                                 (is_throttled ? 0 : seconds));
    state_.set_throttled_at(now.count());
    state_.set_is_throttled(is_throttled);
  }

  void report(msg::GroupVitals& vitals) const {
    vitals.set_throttled_seconds(state_.throttled_seconds());
    vitals.set_throttled_at(state_.throttled_at());
    vitals.set_is_throttled(state_.is_throttled());
  }

  const msg::CreditState& snapshot() const { return state_; }
  void restore(const msg::CreditState& state) { state_ = state; }

 private:
  msg::CreditState state_;
};

}  // namespace baton::actors
