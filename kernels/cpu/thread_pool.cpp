#include "kernels/cpu/thread_pool.hpp"

#include <algorithm>
#include <chrono>

namespace baton::kernels::cpu {
namespace {

// Longer than a decode step's task or the gap between two kernels, and about the cost of a sleep and a wake.
constexpr std::chrono::microseconds spin_time{60};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

template <class Condition>
void ThreadPool::Waiters::wait_until(const Condition& condition) {
  if (condition()) return;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (std::chrono::steady_clock::now() < deadline) {
    if (condition()) return;
    relax();
  }
  // Both this thread and `wake` update `asleep_`, so one of them comes second: either `wake` sees `asleep_`
  // above 0, or this thread sees that the condition holds.
  std::unique_lock lock(mutex_);
  ++asleep_;
  changed_.wait(lock, condition);
  --asleep_;
}

void ThreadPool::Waiters::wake() {
  if (asleep_.fetch_add(0) == 0) return;
  { const std::lock_guard past_the_check(mutex_); }
  changed_.notify_all();
}

ThreadPool::ThreadPool(int threads) : shares_(std::max(threads, 1)) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::work, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  idle_workers_.wake();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_job(const Job& job) {
  if (job.tasks <= 1 || workers_.empty()) {
    for (int task = 0; task < job.tasks; ++task) run_task(job, task, 0);
    return;
  }
  unfinished_.store(job.tasks, std::memory_order_relaxed);
  for (int share = 0; share < std::min<int>(job.tasks, std::ssize(shares_)); ++share) {
    const int tasks = end_of_share(share, job.tasks) - end_of_share(share - 1, job.tasks);
    shares_[share].job = job;
    shares_[share].unclaimed.store(tasks, std::memory_order_release);
  }
  idle_workers_.wake();
  run_tasks(0);
  caller_.wait_until([this] { return unfinished_ == 0; });
}

void ThreadPool::run_task(const Job& job, int task, int thread) {
  job.call(job.body, task, thread);
  if (thread == 0) callers_tasks_.store(callers_tasks() + 1, std::memory_order_relaxed);
}

void ThreadPool::run_tasks(int thread) {
  int finished = 0;
  for (std::size_t turn = 0; turn < shares_.size(); ++turn) {
    const int share = static_cast<int>((thread + turn) % shares_.size());
    auto& [unclaimed, job] = shares_[share];
    for (int left = 0; unclaimed > 0 && (left = unclaimed--) > 0; ++finished)
      run_task(job, end_of_share(share, job.tasks) - left, thread);
  }
  if (finished > 0 && (unfinished_ -= finished) == 0) caller_.wake();
}

void ThreadPool::work(int thread) {
  while (!stopping_) {
    run_tasks(thread);
    idle_workers_.wait_until([&] { return shares_[thread].unclaimed > 0 || stopping_; });
  }
}

}  // namespace baton::kernels::cpu
