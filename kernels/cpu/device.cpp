// Cuts each operation into tasks for the thread pool. No sum spans two tasks, so the cut changes no bits.
#include "kernels/cpu/device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cpu/sampler.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/host_device.hpp"

namespace baton::kernels {
namespace cpu {
namespace {

// Raise it whenever a kernel's bits or the format of a page change.
constexpr int kernel_version = 1;

// Enough tiles to pay for fetching a strip's weights, and few enough that threads finish close together.
constexpr int matmul_task_tokens = 22 * tile_tokens;

// A few microseconds of work; and a page's worth, so that threads seldom store into the same lines of KV.
constexpr int row_task_tokens = page_tokens;

int token_runs(const Matmul& op) {
  return divide_up(op.input.rows, matmul_task_tokens);
}

int task_count(const Matmul& op) {
  return divide_up(op.weights.rows, strip_rows) * token_runs(op);
}

class CpuDevice final : public HostDevice {
 public:
  CpuDevice(const SimdKernels& kernels, int threads)
      : kernels_(kernels), samplers_(std::max(threads, 1), Sampler(kernels)), pool_(threads) {}

  std::string numerics_id() const override { return fmt::format("cpu-{}-{}", kernels_.name, kernel_version); }

  void add_norm(const AddNorm& op) override {
    for_each_token(op.residual.rows, [&](int token) { kernels_.add_norm(op, token); });
  }

  void matmul(std::span<const Matmul> ops) override {
    int tasks = 0;
    for (const Matmul& op : ops) tasks += task_count(op);
    pool_.run(tasks, [&](int task, int) {
      auto op = ops.begin();
      for (; task >= task_count(*op); ++op) task -= task_count(*op);
      const int first_token = task % token_runs(*op) * matmul_task_tokens;
      const int tokens = std::min(matmul_task_tokens, op->input.rows - first_token);
      kernels_.matmul(*op, task / token_runs(*op), first_token, tokens);
    });
  }

  void rotate_and_store(const RotateAndStore& op) override {
    for_each_token(op.queries.rows, [&](int token) { kernels_.rotate_and_store(op, token); });
  }

  // A prompt's last blocks see the most keys, so they go first.
  void attention(const Attention& op) override {
    const int heads = op.cache.heads;
    pool_.run(op.block_count * heads, [&](int task, int) {
      kernels_.attention(op, op.blocks[op.block_count - 1 - task / heads], task % heads);
    });
  }

  void draw(const Draw& op) override {
    pool_.run(op.logits.rows, [&](int row, int thread) {
      op.results[row] = samplers_[thread].draw(op.logits.row(row), op.vocab_size, op.requests[row]);
    });
  }

 private:
  template <class Body>
  void for_each_token(int tokens, const Body& body) {
    pool_.run(divide_up(tokens, row_task_tokens), [&](int task, int) {
      const int end = std::min(tokens, (task + 1) * row_task_tokens);
      for (int token = task * row_task_tokens; token < end; ++token) body(token);
    });
  }

  const SimdKernels& kernels_;
  std::vector<Sampler> samplers_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Device> make_device(const SimdKernels& kernels, int threads) {
  return std::make_unique<CpuDevice>(kernels, threads);
}

}  // namespace cpu

std::unique_ptr<Device> make_cpu_device(int threads) {
  const std::vector<const cpu::SimdKernels*> supported = cpu::supported_kernels();
  return supported.empty() ? make_reference_device() : cpu::make_device(*supported.front(), threads);
}

}  // namespace baton::kernels
