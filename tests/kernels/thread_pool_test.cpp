#include "kernels/cpu/thread_pool.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>

namespace baton::kernels::cpu {
namespace {

int running_threads() {
  int running = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    running += status.find(") R ") != std::string::npos;
  }
  return running;
}

TEST_CASE("each task runs once, with more threads than cores") {
  ThreadPool pool(9);
  int wrong = 0;
  for (int job = 0; job < 20000; ++job) {
    std::vector<int> runs(job % 23);
    pool.run(job % 23, [&](int task, int) { ++runs[task]; });
    wrong += std::count(runs.begin(), runs.end(), 1) != job % 23;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the watchdog can see a job advance before it ends") {
  ThreadPool pool(1);
  std::vector<std::uint64_t> seen;
  pool.run(3, [&](int, int) { seen.push_back(pool.callers_tasks()); });
  CHECK(seen == std::vector<std::uint64_t>{0, 1, 2});
}

TEST_CASE("idle workers sleep, and all wake for a job that needs them") {
  constexpr int threads = 4;
  ThreadPool pool(threads);
  for (int round = 0; round < 3; ++round) {
    for (int tries = 0; running_threads() > 1 && tries < 10000; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    CHECK(running_threads() == 1);

    // No task ends until each has begun.
    std::atomic<int> begun = 0;
    std::vector<int> tasks_of_thread(threads);
    pool.run(threads, [&](int, int thread) {
      ++tasks_of_thread[thread];
      ++begun;
      while (begun < threads) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    CHECK(tasks_of_thread == std::vector(threads, 1));
  }
}

}  // namespace
}  // namespace baton::kernels::cpu
