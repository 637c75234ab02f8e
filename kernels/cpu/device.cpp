// Cuts each operation into tasks for the thread pool. No sum spans two tasks, so the cut changes no bits.
#include "kernels/cpu/device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cpu/expert_groups.hpp"
#include "kernels/cpu/picker.hpp"
#include "kernels/cpu/sampler.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/host_device.hpp"
#include "kernels/plain/plain.hpp"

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
      : kernels_(kernels),
        samplers_(std::max(threads, 1), Sampler(kernels)),
        pickers_(samplers_.size(), Picker(kernels)),
        pool_(threads) {}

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
      kernels_.matmul(*op, task / token_runs(*op), {first_token, tokens});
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
    pool_.run(op.logits.rows,
              [&](int row, int thread) { op.results[row] = samplers_[thread].draw(op, row); });
  }

  void experts(const Experts& op) override {
    groups_.assign(op, matmul_task_tokens);
    multiply_runs(2 * op.inner.width, op.picks, [&](int expert) { return op.gate_up_of(expert); });
    multiply_runs(op.results.width, 1, [&](int expert) { return op.down_of(expert); });
    for_each_token(op.input.rows, [&](int token) { plain::add_results(op, token); });
  }

  // A task's tokens read each page of keys in turn, while it is in cache.
  void pick_rows(const PickRows& op) override {
    const int tokens = op.queries.rows;
    const int each = std::clamp(tokens / (2 * static_cast<int>(pickers_.size())), 1, Picker::most_tokens);
    pool_.run(divide_up(tokens, each), [&](int task, int thread) {
      pickers_[thread].pick(op, task * each, std::min(each, tokens - task * each));
    });
  }

  void latent_attention(const LatentAttention& op) override {
    const int parts = divide_up(op.heads(), latent_task_heads);
    pool_.run(op.queries.rows * parts, [&](int task, int) {
      kernels_.latent_attention(op, task / parts, task % parts * latent_task_heads);
    });
  }

 private:
  void share_out(int tokens, const std::function<void(int)>& body) override { for_each_token(tokens, body); }

  template <class ProductOf>
  void multiply_runs(int rows, int outputs_per_input, const ProductOf& product_of) {
    const int strips = divide_up(rows, strip_rows);
    pool_.run(static_cast<int>(groups_.runs().size()) * strips, [&](int task, int) {
      const ExpertGroups::Run& run = groups_.runs()[task / strips];
      kernels_.matmul(product_of(run.expert), task % strips,
                      {run.first, run.count, groups_.choices(), outputs_per_input});
    });
  }

  template <class Body>
  void for_each_token(int tokens, const Body& body) {
    pool_.run(divide_up(tokens, row_task_tokens), [&](int task, int) {
      const int end = std::min(tokens, (task + 1) * row_task_tokens);
      for (int token = task * row_task_tokens; token < end; ++token) body(token);
    });
  }

  const SimdKernels& kernels_;
  std::vector<Sampler> samplers_;
  std::vector<Picker> pickers_;
  ExpertGroups groups_;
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
