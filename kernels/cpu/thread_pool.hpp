// Runs the tasks of one kernel on several threads.
//
// Cores may be oversubscribed, by other ranks above all. So tasks are claimed one by one, the caller claims
// them too, and it waits only for tasks that have begun: a worker without a core delays nobody until it has
// claimed a task. Threads spin just long enough to bridge two kernels, and then sleep.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace baton::kernels::cpu {

class ThreadPool {
 public:
  // `threads` counts the caller, which is thread 0.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Calls body(task, thread) for each task, claimed in rising order, and returns when all have ended. One
  // thread calls this at a time, and the body does not throw.
  template <class Body>
  void run(int tasks, const Body& body) {
    const auto call = [](const void* erased, int task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    };
    run_job({call, &body, tasks});
  }

  // How many tasks the callers of run() have finished themselves. Safe from any thread.
  std::uint64_t callers_tasks() const { return callers_tasks_.load(std::memory_order_relaxed); }

 private:
  struct Job {
    void (*call)(const void* body, int task, int thread) = nullptr;
    const void* body = nullptr;
    int tasks = 0;
  };

  // Where threads wait for a condition on atomics. Waking costs no system call unless a thread is asleep.
  class Waiters {
   public:
    template <class Condition>
    void wait_until(const Condition& condition);
    void wake();

   private:
    std::atomic<int> asleep_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void run_job(const Job& job);
  void run_task(const Job& job, int task, int thread);
  void run_tasks(int thread);
  void work(int thread);
  void stop();

  // Read only by a thread that holds an unfinished task, so it is never read while it changes.
  alignas(64) Job job_;
  std::atomic<std::int64_t> unclaimed_ = 0;  // Failed claims take it below zero.
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<std::uint64_t> callers_tasks_ = 0;  // One writer, so counting takes no lock.
  alignas(64) Waiters idle_workers_;
  Waiters caller_;
  std::vector<std::thread> workers_;
};

}  // namespace baton::kernels::cpu
