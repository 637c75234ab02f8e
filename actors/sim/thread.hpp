// A simulated thread: it does one task at a time, in order, and each takes as long as it says.
#pragma once

#include <deque>

#include "actors/sim/clock.hpp"

namespace baton::sim {

class Thread {
 public:
  Thread(Clock& clock, Process& process) : clock_(clock), process_(process) {}

  // The task must call next(), at once or later.
  void push(Action task) {
    tasks_.push_back(std::move(task));
    if (!std::exchange(has_work_, true)) clock_.after(clock_.moment(), process_, [this] { next(); });
  }

  // For one that takes no time.
  void push_quick(Action task) {
    push([this, task = std::move(task)] {
      task();
      next();
    });
  }

  void next() {
    has_work_ = !tasks_.empty();
    if (!has_work_) return;
    const Action task = std::move(tasks_.front());
    tasks_.pop_front();
    task();
  }

  // Keeps a core busy for that long, then goes on with `rest`.
  void work(Duration duration, Action rest) {
    process_.busy_threads += 1;
    clock_.after(duration, process_, [this, rest = std::move(rest)] {
      process_.busy_threads -= 1;
      rest();
    });
  }

 private:
  Clock& clock_;
  Process& process_;
  std::deque<Action> tasks_;
  bool has_work_ = false;
};

}  // namespace baton::sim
