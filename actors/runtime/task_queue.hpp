// A queue of tasks, through which an edge hands work from the actors' thread to the edge's own thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace baton::actors {

class TaskQueue {
 public:
  void push(std::function<void()> task) {
    {
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    filled_.notify_one();
  }

  // Sleeps until there is a task.
  void wait() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !tasks_.empty(); });
  }

  void wait_at_most(std::chrono::microseconds time) {
    std::unique_lock lock(mutex_);
    filled_.wait_for(lock, time, [this] { return !tasks_.empty(); });
  }

  void run_pending() {
    std::unique_lock lock(mutex_);
    const auto tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (const auto& task : tasks) task();
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::vector<std::function<void()>> tasks_;
};

}  // namespace baton::actors
