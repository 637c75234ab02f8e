// The alarms of a process's actors. Only the earliest has a timer of CAF's, since setting one wakes CAF's
// clock thread, and most alarms are cancelled long before they are due.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "actors/protocol/time.hpp"

namespace baton::actors {

// For the actors' thread alone.
class Alarms {
 public:
  // `start_timer` arranges a call of take_due() after a delay.
  explicit Alarms(std::function<void(Duration)> start_timer) : start_timer_(std::move(start_timer)) {}

  void move(const std::string& path, std::optional<Time> from, std::optional<Time> to, Time now) {
    if (from) alarms_.erase({*from, path});
    if (to) alarms_.emplace(*to, path);
    cover_earliest(now);
  }

  // The paths of the actors to wake.
  std::vector<std::string> take_due(Time now) {
    timers_.erase(timers_.begin());
    std::vector<std::string> due;
    while (!alarms_.empty() && alarms_.begin()->first <= now)
      due.push_back(std::move(alarms_.extract(alarms_.begin()).value().second));
    cover_earliest(now);
    return due;
  }

 private:
  // A timer cannot be cancelled, so a distant alarm is reached in hops.
  static constexpr Duration longest_timer = std::chrono::seconds(10);

  void cover_earliest(Time now) {
    if (alarms_.empty()) return;
    const Time wanted = std::clamp(alarms_.begin()->first, now, now + longest_timer);
    if (!timers_.empty() && *timers_.begin() <= wanted) return;
    timers_.insert(wanted);
    start_timer_(wanted - now);
  }

  std::function<void(Duration)> start_timer_;
  std::set<std::pair<Time, std::string>> alarms_;
  std::set<Time> timers_;
};

}  // namespace baton::actors
