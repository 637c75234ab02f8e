#include "tests/kernels/cuda/emulator/grid.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace baton::emulator {
namespace {

using boost::context::fiber;

constexpr int lanes = 32;

enum class State { ready, waits_for_warp, waits_for_block, done };

struct Copy {
  std::byte* target;
  const std::byte* source;
  std::size_t bytes;
  int group;
};

struct Thread {
  fiber self;
  State state = State::done;
  int meetings = 0;
  bool has_awaited = false;
  int groups = 0;
  std::vector<Copy> copies;
};

struct Machine {
  std::mutex mutex;
  std::array<Thread, 1024> threads;
  fiber scheduler;
  fiber* suspended = nullptr;  // Where the fiber that has just stopped running is to be kept.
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

int in_order(int index, int count) {
  return machine.in_reverse ? count - 1 - index : index;
}

// Lanes hand over to each other, and only a warp's last to the scheduler. That halves the switches, which
// take much of the emulator's time.
void run_lanes_from(int warp, int turn, fiber& own) {
  fiber* next = &machine.scheduler;
  for (; turn < lanes && next == &machine.scheduler; ++turn) {
    threadIdx.x = warp * lanes + in_order(turn, lanes);
    if (current().state != State::done) next = &current().self;
  }
  if (next == &own) return;
  machine.suspended = &own;
  fiber previous = std::move(*next).resume();
  *machine.suspended = std::move(previous);
}

void pause(State state) {
  current().state = state;
  const auto thread = static_cast<int>(threadIdx.x);
  run_lanes_from(thread / lanes, in_order(thread % lanes, lanes) + 1, current().self);
}

fiber run_kernels(fiber&& previous) {
  *machine.suspended = std::move(previous);
  for (;;) {
    (*machine.kernel)();
    require(current().copies.empty(), "a thread finishes its copies before it ends");
    require(std::exchange(current().has_awaited, false), "a thread waits for the kernels before its own");
    pause(State::done);
  }
}

void run_warp(int warp) {
  const Thread* first = &machine.threads[std::size_t{lanes} * warp];
  for (;;) {
    run_lanes_from(warp, 0, machine.scheduler);
    const auto meeting = std::count_if(
        first, first + lanes, [](const Thread& thread) { return thread.state == State::waits_for_warp; });
    if (meeting == 0) return;
    require(meeting == lanes, "all of a warp's lanes reach each shuffle, vote or MMA");
  }
}

void run_block(int threads, int shared_bytes) {
  machine.shared = std::vector(shared_bytes, std::byte{0xff});
  machine.in_reverse = !machine.in_reverse;
  Thread* first = machine.threads.data();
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

void run_grid(dim3 blocks, int threads, int shared_bytes, const std::function<void()>& kernel,
              std::size_t stride) {
  const std::scoped_lock lock(machine.mutex);
  for (Thread& thread : std::span(machine.threads).first(threads)) {
    if (!thread.self) thread.self = fiber(run_kernels);
  }
  machine.kernel = &kernel;
  gridDim = blocks;
  blockDim = dim3(threads);
  const std::size_t count = std::size_t{blocks.x} * blocks.y * blocks.z;
  for (std::size_t index = (count - 1) % stride; index < count; index += stride) {
    blockIdx = {static_cast<unsigned>(index % blocks.x), static_cast<unsigned>(index / blocks.x % blocks.y),
                static_cast<unsigned>(index / blocks.x / blocks.y)};
    run_block(threads, shared_bytes);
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

const Registers& work_as_warp(const Registers& own, void (*work)(Warp&)) {
  Warp& meeting = machine.meetings[threadIdx.x / lanes][current().meetings++ % 2];
  const int lane = static_cast<int>(threadIdx.x % lanes);
  meeting[lane] = own;
  if (lane == in_order(lanes - 1, lanes)) work(meeting);
  pause(State::waits_for_warp);
  return meeting[lane];
}

void await_earlier_kernels() {
  current().has_awaited = true;
}

void start_copy(std::byte* target, const std::byte* source, std::size_t bytes) {
  const auto addresses = reinterpret_cast<std::uintptr_t>(target) | reinterpret_cast<std::uintptr_t>(source);
  require(addresses % bytes == 0, "an asynchronous copy is aligned");
  std::memset(target, 0xff, bytes);
  current().copies.push_back({target, source, bytes, current().groups});
}

void group_copies() {
  current().groups += 1;
}

void finish_copies(int pending_groups) {
  Thread& thread = current();
  std::erase_if(thread.copies, [&](const Copy& copy) {
    if (copy.group >= thread.groups - pending_groups) return false;
    copy.source != nullptr ? std::memcpy(copy.target, copy.source, copy.bytes)
                           : std::memset(copy.target, 0, copy.bytes);
    return true;
  });
}

}  // namespace baton::emulator
