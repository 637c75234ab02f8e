#include "kernels/cpu/thread_pool.hpp"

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
  // All of these atomics are sequentially consistent: either `wake` sees `asleep_` above 0, or this thread
  // sees that the condition holds.
  std::unique_lock lock(mutex_);
  ++asleep_;
  changed_.wait(lock, condition);
  --asleep_;
}

void ThreadPool::Waiters::wake() {
  if (asleep_ == 0) return;
  { const std::lock_guard past_the_check(mutex_); }
  changed_.notify_all();
}

ThreadPool::ThreadPool(int threads) {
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
  job_ = job;
  unfinished_ = job.tasks;
  unclaimed_ = job.tasks;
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
  for (std::int64_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    run_task(job_, job_.tasks - static_cast<int>(left), thread);
    ++finished;
  }
  if (finished > 0 && (unfinished_ -= finished) == 0) caller_.wake();
}

void ThreadPool::work(int thread) {
  while (!stopping_) {
    run_tasks(thread);
    idle_workers_.wait_until([this] { return unclaimed_ > 0 || stopping_; });
  }
}

}  // namespace baton::kernels::cpu
