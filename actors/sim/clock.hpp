// Virtual time: it jumps from one action to the next.
#pragma once

#include <cstdint>
#include <vector>

#include "actors/sim/process.hpp"
#include "actors/sim/random.hpp"

namespace baton::sim {

// Even timing takes the least of every range, so that a story reads the same after a small change.
enum class Timing { random, even };

class Clock {
 public:
  Clock(std::uint64_t seed, Timing timing);

  Time now() const { return now_; }
  Duration between(Duration least, Duration most);
  // For a message or a thread's turn: mostly microseconds, and now and then long enough to lose a race.
  Duration moment();

  // Actions of the same time run in the order given.
  void after(Duration delay, Action action);
  // This one waits while its process is paused, and dies with it.
  void after(Duration delay, Process& owner, Action action);

  // False if nothing is left to happen.
  bool run_next();

 private:
  struct Event {
    Time time;
    std::uint64_t order;
    Process* owner;
    Action action;
  };

  static bool is_later(const Event& left, const Event& right);
  void add(Duration delay, Process* owner, Action action);

  Random random_;
  Timing timing_;
  int lag_odds_;  // One moment in this many is a long one.
  Time now_{};
  std::uint64_t added_ = 0;
  std::vector<Event> events_;  // A heap.
};

}  // namespace baton::sim
