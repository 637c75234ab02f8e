// A thread pool for work that would hold up streams if the I/O thread did it, such as rendering a page of
// metrics.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace baton::http {

// Jobs start in order. Jobs that have not started when the pool is destroyed never run.
class WorkerPool {
 public:
  WorkerPool(std::size_t threads, std::size_t max_backlog);

  // Returns false if the backlog is full.
  [[nodiscard]] bool try_run(std::function<void()> job);

 private:
  void work(const std::stop_token& stop);

  std::size_t max_backlog_;
  std::mutex mutex_;
  std::condition_variable_any job_added_;
  std::deque<std::function<void()>> backlog_;
  std::vector<std::jthread> threads_;
};

}  // namespace baton::http
