// Measures how long a group's device has lately been idle for lack of credit (see msg::Credit).
#pragma once

#include <cmath>

#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// Notes whether the device is idle for that reason from now on.
inline void set_throttled(msg::CreditState& state, bool is_throttled, Time now) {
  if (is_throttled == state.is_throttled()) return;
  constexpr double memory_seconds = 10;
  const double seconds = in_seconds(now - Time(state.throttled_at()));
  state.set_throttled_seconds(state.throttled_seconds() * std::exp(-seconds / memory_seconds) +
                              (is_throttled ? 0 : seconds));
  state.set_throttled_at(now.count());
  state.set_is_throttled(is_throttled);
}

inline void report_throttling(const msg::CreditState& state, msg::GroupVitals& vitals) {
  vitals.set_throttled_seconds(state.throttled_seconds());
  vitals.set_throttled_at(state.throttled_at());
  vitals.set_is_throttled(state.is_throttled());
}

}  // namespace baton::actors
