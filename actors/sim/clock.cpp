#include "actors/sim/clock.hpp"

#include <algorithm>
#include <tuple>

namespace baton::sim {

Clock::Clock(std::uint64_t seed, Timing timing)
    : random_(seed), timing_(timing), lag_odds_(random_.pick({2, 8, 64})) {}

Duration Clock::between(Duration least, Duration most) {
  return timing_ == Timing::even ? least : random_.between(least, most);
}

Duration Clock::moment() {
  return between(10us, random_.one_in(lag_odds_) ? 10ms : 200us);
}

void Clock::after(Duration delay, Action action) {
  add(delay, nullptr, std::move(action));
}

void Clock::after(Duration delay, Process& owner, Action action) {
  add(delay, &owner, std::move(action));
}

bool Clock::run_next() {
  if (events_.empty()) return false;
  std::ranges::pop_heap(events_, is_later);
  Event event = std::move(events_.back());
  events_.pop_back();
  now_ = event.time;
  if (event.owner == nullptr || event.owner->state == Process::State::running) {
    event.action();
  } else if (event.owner->is_alive()) {
    event.owner->parked.push_back(std::move(event.action));
  }
  return true;
}

bool Clock::is_later(const Event& left, const Event& right) {
  return std::tie(left.time, left.order) > std::tie(right.time, right.order);
}

void Clock::add(Duration delay, Process* owner, Action action) {
  events_.push_back({now_ + std::max(delay, Duration::zero()), ++added_, owner, std::move(action)});
  std::ranges::push_heap(events_, is_later);
}

}  // namespace baton::sim
