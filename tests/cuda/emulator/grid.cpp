#include "tests/cuda/emulator/grid.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <vector>

namespace baton::emulator {
namespace {

using boost::context::fiber;

constexpr int lanes = 32;
constexpr std::size_t copy_bytes = 16;

enum class State { ready, waits_for_warp, waits_for_block, done };

struct Thread {
  fiber self;
  fiber scheduler;
  State state = State::done;
  int meetings = 0;
  std::vector<std::pair<std::byte*, const std::byte*>> copies;
};

struct Machine {
  std::mutex mutex;
  std::deque<Thread> threads;
  // For each warp two, used in turn: a lane may be at the next meeting while another still reads the last.
  std::array<std::array<std::array<Registers, lanes>, 2>, 32> meetings;
  std::vector<std::byte> shared;
  const std::function<void()>* kernel = nullptr;
  bool in_reverse = false;
};

// Its fibers never end, so it is never destroyed.
Machine& machine = *new Machine;

Thread& current() {
  return machine.threads[threadIdx.x];
}

void pause(State state) {
  Thread& thread = current();
  thread.state = state;
  thread.scheduler = std::move(thread.scheduler).resume();
}

fiber run_kernels(fiber&& scheduler) {
  current().scheduler = std::move(scheduler);
  for (;;) {
    (*machine.kernel)();
    require(current().copies.empty(), "a thread finishes its copies before it ends");
    pause(State::done);
  }
}

int in_order(int index, int count) {
  return machine.in_reverse ? count - 1 - index : index;
}

void run_warp(int warp) {
  const auto first = machine.threads.begin() + std::ptrdiff_t{warp} * lanes;
  for (;;) {
    for (int lane = 0; lane < lanes; ++lane) {
      threadIdx = {static_cast<unsigned>(warp * lanes + in_order(lane, lanes)), 0, 0};
      Thread& thread = current();
      if (thread.state != State::done) thread.self = std::move(thread.self).resume();
    }
    const auto meeting = std::count_if(
        first, first + lanes, [](const Thread& thread) { return thread.state == State::waits_for_warp; });
    if (meeting == 0) return;
    require(meeting == lanes, "all of a warp's lanes reach each shuffle, vote or product");
  }
}

void run_block(int threads, int shared_bytes) {
  machine.shared = std::vector(shared_bytes, std::byte{0xff});
  machine.in_reverse = !machine.in_reverse;
  const auto first = machine.threads.begin();
  std::for_each(first, first + threads, [](Thread& thread) {
    thread.state = State::ready;
    thread.meetings = 0;
  });
  for (;;) {
    for (int warp = 0; warp < threads / lanes; ++warp) run_warp(in_order(warp, threads / lanes));
    const auto waiting = std::count_if(
        first, first + threads, [](const Thread& thread) { return thread.state == State::waits_for_block; });
    if (waiting == 0) return;
    require(waiting == threads, "all of a block's threads reach each barrier");
  }
}

}  // namespace

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "emulator: broken rule: %s\n", rule);
  std::abort();
}

void run_grid(dim3 blocks, int threads, int shared_bytes, const std::function<void()>& kernel) {
  const std::scoped_lock lock(machine.mutex);
  while (std::ssize(machine.threads) < threads) machine.threads.emplace_back().self = fiber(run_kernels);
  machine.kernel = &kernel;
  gridDim = blocks;
  blockDim = dim3(threads);
  for (unsigned z = 0; z < blocks.z; ++z) {
    for (unsigned y = 0; y < blocks.y; ++y) {
      for (unsigned x = 0; x < blocks.x; ++x) {
        blockIdx = {x, y, z};
        run_block(threads, shared_bytes);
      }
    }
  }
}

void wait_for_block() {
  pause(State::waits_for_block);
}

const std::array<Registers, lanes>& meet_warp(const Registers& own) {
  auto& meeting = machine.meetings[threadIdx.x / lanes][current().meetings++ % 2];
  meeting[threadIdx.x % lanes] = own;
  pause(State::waits_for_warp);
  return meeting;
}

std::byte* shared_memory() {
  return machine.shared.data();
}

void start_copy(std::byte* target, const std::byte* source) {
  const auto addresses = reinterpret_cast<std::uintptr_t>(target) | reinterpret_cast<std::uintptr_t>(source);
  require(addresses % copy_bytes == 0, "an asynchronous copy is aligned");
  std::memset(target, 0xff, copy_bytes);
  current().copies.emplace_back(target, source);
}

void finish_copies() {
  for (const auto& [target, source] : current().copies) std::memcpy(target, source, copy_bytes);
  current().copies.clear();
}

}  // namespace baton::emulator
