// Runs the tasks of one kernel on several threads.
//
// Each thread has a share of neighbouring tasks, so that it can prefetch for its next task, and finds in its
// cache what it wrote in the kernel before.
//
// Cores may be oversubscribed, by other ranks above all. So tasks are claimed one by one, a thread that ends
// its share goes on with the others' shares, and the caller waits only for tasks that have begun: a worker
// without a core delays nobody until it has claimed a task. Threads spin just long enough to bridge two
// kernels, and then sleep.
#pragma once

#include <algorithm>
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

  // Calls body(task, thread) for each task, and returns when all have ended. A share is claimed in rising
  // order. One thread calls this at a time, and the body does not throw.
  template <class Body>
  void run(int tasks, const Body& body) {
    const auto call = [](const void* erased, int task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    };
    run_job({call, &body, tasks});
  }

  // Calls body(item) for each item, with a task for each `group` items.
  template <class Body>
  void run_in_groups(int items, int group, const Body& body) {
    run((items + group - 1) / group, [&](int task, int) {
      for (int item = task * group; item < std::min(items, (task + 1) * group); ++item) body(item);
    });
  }

  int threads() const { return static_cast<int>(shares_.size()); }

  // The task after the last of a thread's share. Earlier shares are the larger, so a job of few tasks has the
  // caller and the first workers.
  int end_of_share(int thread, int tasks) const {
    return (thread + 1) * (tasks / threads()) + std::min(thread + 1, tasks % threads());
  }

  // How many tasks the callers of run() have finished themselves. Safe from any thread.
  std::uint64_t callers_tasks() const { return callers_tasks_.load(std::memory_order_relaxed); }

 private:
  struct Job {
    void (*call)(const void* body, int task, int thread) = nullptr;
    const void* body = nullptr;
    int tasks = 0;
  };

  struct alignas(64) Share {
    std::atomic<int> unclaimed = 0;  // Failed claims take it a little below zero.
    // A copy, which comes with the claim's cache line. It is read only by a thread that holds an unfinished
    // task, so it is never read while it changes.
    Job job;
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

  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::vector<Share> shares_;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<std::uint64_t> callers_tasks_ = 0;  // One writer, so counting takes no lock.
  alignas(64) Waiters idle_workers_;
  Waiters caller_;
  std::vector<std::thread> workers_;
};

}  // namespace baton::kernels::cpu
