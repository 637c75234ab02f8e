#include "actors/front/gateway/http/worker_pool.hpp"

#include <utility>

namespace baton::http {

WorkerPool::WorkerPool(std::size_t threads, std::size_t max_backlog) : max_backlog_(max_backlog) {
  while (threads_.size() < threads)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

bool WorkerPool::try_run(std::function<void()> job) {
  {
    const std::lock_guard lock(mutex_);
    if (backlog_.size() >= max_backlog_) return false;
    backlog_.push_back(std::move(job));
  }
  job_added_.notify_one();
  return true;
}

void WorkerPool::work(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    job_added_.wait(lock, stop, [this] { return !backlog_.empty(); });
    if (stop.stop_requested()) return;
    const std::function<void()> job = std::move(backlog_.front());
    backlog_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace baton::http
