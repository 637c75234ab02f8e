// Runs NCCL's collectives in groups of two and four processes, alone and in a graph.
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "actors/cli/selftest/steps.hpp"
#include "kernels/check/samples.hpp"
#include "kernels/gpu.hpp"

namespace baton::selftest {
namespace {

// What a group's processes share.
struct Rendezvous {
  std::atomic<std::size_t> address_bytes;
  std::array<char, 256> address;
  std::atomic<int> gpus;
  std::atomic<int> finished;
};

// The values differ so much in size that the order of a sum shows in its bits.
float value_of(int rank, std::size_t index) {
  return static_cast<float>((index * 2654435761U + std::size_t{40503} * rank) % 1999) / 7 *
         (rank == static_cast<int>(index % 4) ? 1e4F : 1);
}

void check_sums(kernels::GpuDevice& device, kernels::Collective& group, int rank, int size,
                std::size_t count) {
  std::vector<float> own(count);
  std::vector<float> expected(count);
  for (std::size_t index = 0; index < count; ++index) {
    const auto two = [&](int first) { return value_of(first, index) + value_of(first + 1, index); };
    own[index] = value_of(rank, index);
    expected[index] = size == 2 ? two(0) : two(0) + two(2);
  }
  kernels::check::DeviceArrays arrays(device);
  float* values = arrays.copy_of(own);
  for (int run = 0; run < 3; ++run) {  // The second run is captured.
    device.upload(std::as_bytes(std::span(own)), values);
    device.replay(static_cast<int>(count), [&] { group.all_reduce({values, count}); });
    const bool is_right = arrays.read(values, count) == expected;
    group.check();
    if (!is_right)
      throw std::runtime_error(fmt::format("a sum of {} values is not that of the fixed tree", count));
  }
}

void run_rank(Rendezvous& shared, int rank, int size) {
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_RAS_ENABLE", "0", 0);
  shared.gpus = static_cast<int>(kernels::find_gpus().size());
  if (shared.gpus < size) {
    // NCCL refuses two ranks on one GPU of one host, so each poses as a host of its own.
    setenv("NCCL_HOSTID", fmt::format("baton-selftest-{}", rank).c_str(), 1);
    setenv("NCCL_NET", "Socket", 1);
  }
  // The process ends without freeing these, as a rank does.
  kernels::GpuDevice& device = *kernels::make_cuda_device(rank % shared.gpus).release();
  kernels::RemoteCollective& group = *kernels::make_nccl_collective(device, rank, size).release();
  if (rank == 0) shared.address_bytes = group.address().copy(shared.address.data(), shared.address.size());
  while (shared.address_bytes == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  group.connect({std::string(shared.address.data(), shared.address_bytes)});
  for (const std::size_t count : {5, 4096, 300'003}) check_sums(device, group, rank, size, count);

  kernels::check::DeviceArrays arrays(device);
  int* blocks = arrays.copy_of(std::vector(size, rank));
  group.all_gather(std::as_writable_bytes(std::span(blocks, size)));
  const std::vector<int> gathered = arrays.read(blocks, size);
  for (int other = 0; other < size; ++other) {
    if (gathered[other] != other) throw std::runtime_error("a gather has a wrong block");
  }
  // A peer may still need this process's side of the last exchange.
  for (shared.finished += 1; shared.finished < size;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// This process must not have used CUDA. If one rank fails, the others end with this process.
void check_group(const Step& step, int size) {
  void* memory = mmap(nullptr, sizeof(Rendezvous), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  Rendezvous& shared = *new (memory) Rendezvous();
  for (int rank = 0; rank < size; ++rank) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      run_rank(shared, rank, size);
      _exit(0);
    } catch (const std::exception& error) {
      step.report(fmt::format("Rank {} of {}", rank, size), error.what());
      _exit(1);
    }
  }
  for (int rank = 0, status = 0; rank < size; ++rank) {
    if (wait(&status) < 0 || status != 0) throw std::runtime_error(fmt::format("a group of {} failed", size));
  }
  step.report(fmt::format("NCCL, {} ranks {}", size,
                          shared.gpus < size ? "that share GPUs, over loopback" : "on a GPU each"),
              "sums and gathers are exact");
}

}  // namespace

void check_nccl(const Step& step) {
  if (!step.on_gpu()) throw Skipped("it needs a GPU");
  try {
    kernels::require_nccl();
  } catch (const std::runtime_error& error) {
    throw Skipped(error.what());
  }
  for (const int size : {2, 4}) check_group(step, size);
}

}  // namespace baton::selftest
