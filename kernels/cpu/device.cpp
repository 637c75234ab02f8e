// The CPU device. It cuts each operation into tasks for the thread pool. No sum spans two tasks, so the way
// that the work is cut changes no bits.
#include "kernels/cpu/device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cpu/expert_groups.hpp"
#include "kernels/cpu/indexer_top_k.hpp"
#include "kernels/cpu/sampler.hpp"
#include "kernels/cpu/scalar/scalar.hpp"
#include "kernels/cpu/scratch.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/host_device.hpp"

namespace baton::kernels {
namespace cpu {
namespace {

// Raise it whenever a kernel's bits or the format of a page change.
constexpr int kernel_version = 2;

// Enough tiles to pay for fetching a strip's weights, and few enough that threads finish close together.
constexpr int gemm_task_tokens = 22 * tile_tokens;

// A few microseconds of work. It is also one page of tokens, so that threads seldom store into the same lines
// of KV.
constexpr int row_task_tokens = page_tokens;

// About ten microseconds of one token's attention.
constexpr int task_spans = 2;

// With fewer, some threads would be idle for much of an operation.
constexpr int least_tasks_per_thread = 4;

int spans_of(const QueryBlock& block) {
  return divide_up(block.first_position + block.tokens, span_keys);
}

int token_runs(const Gemm& op) {
  return divide_up(op.input.rows, gemm_task_tokens);
}

int task_count(const Gemm& op) {
  return divide_up(op.weights.rows, strip_rows) * token_runs(op);
}

bool share_operand(const Gemm& one, const Gemm& other) {
  return one.input.data == other.input.data && one.input.rows == other.input.rows &&
         one.input.width == other.input.width && one.weights.dtype == other.weights.dtype &&
         one.weights.columns == other.weights.columns;
}

class CpuDevice final : public HostDevice {
 public:
  CpuDevice(const SimdKernels& kernels, int threads)
      : kernels_(kernels),
        samplers_(std::max(threads, 1), Sampler(kernels)),
        selectors_(samplers_.size(), TopKSelector(kernels)),
        pool_(threads) {}

  std::string numerics_id() const override { return fmt::format("cpu-{}-{}", kernels_.name, kernel_version); }
  std::uint64_t tasks_done() const override { return pool_.callers_tasks(); }

  void add_norm(const AddNorm& op) override {
    for_each_token(op.residual.rows, [&](int token) { kernels_.add_norm(op, token); });
  }

  void gemm(std::span<const Gemm> given) override {
    const std::span<const Gemm> ops = with_operands(given);
    int tasks = 0;
    for (const Gemm& op : ops) tasks += task_count(op);
    pool_.run(tasks, [&](int task, int) {
      auto op = ops.begin();
      for (; task >= task_count(*op); ++op) task -= task_count(*op);
      const int first_token = task % token_runs(*op) * gemm_task_tokens;
      const int tokens = std::min(gemm_task_tokens, op->input.rows - first_token);
      kernels_.gemm(*op, task / token_runs(*op), {first_token, tokens});
    });
  }

  void rope_and_store(const RopeAndStore& op) override {
    for_each_token(op.queries.rows, [&](int token) { kernels_.rope_and_store(op, token); });
  }

  // A prompt's last blocks see the most keys, so they go first.
  void gqa(const Gqa& op) override {
    const int heads = op.cache.heads;
    if (const int spans = spans_to_share(op); spans > task_spans) return share_contexts(op, spans);
    pool_.run(op.block_count * heads, [&](int task, int) {
      kernels_.gqa(op, op.blocks[op.block_count - 1 - task / heads], task % heads);
    });
  }

  void sample(const Sample& op) override {
    pool_.run(op.logits.rows,
              [&](int row, int thread) { op.results[row] = samplers_[thread].sample(op, row); });
  }

  void moe(const Moe& op) override {
    groups_.assign(op, gemm_task_tokens);
    const Activations input = operand(op.input, op.gate_up, 0);
    multiply_runs(input, 2 * op.inner.width, op.picks, [&](int expert) { return op.gate_up_of(expert); });
    const Activations inner = operand(op.inner.first(op.input.rows * op.picks), op.down, 0);
    multiply_runs(inner, op.results.width, 1, [&](int expert) { return op.down_of(expert); });
    for_each_token(op.input.rows, [&](int token) { scalar::add_results(op, token); });
  }

  // Each task has several tokens, which all score a page of keys while that page is in the CPU's cache.
  void indexer_top_k(const IndexerTopK& op) override {
    const int tokens = op.queries.rows;
    const int each =
        std::clamp(tokens / (2 * static_cast<int>(selectors_.size())), 1, TopKSelector::most_tokens);
    pool_.run(divide_up(tokens, each), [&](int task, int thread) {
      selectors_[thread].pick(op, task * each, std::min(each, tokens - task * each));
    });
  }

  void mla(const Mla& op) override {
    const int parts = divide_up(op.heads(), mla_task_heads);
    pool_.run(op.queries.rows * parts,
              [&](int task, int) { kernels_.mla(op, task / parts, task % parts * mla_task_heads); });
  }

  void make_rope_table(const RopeTable& op) override {
    share_out(op.tokens, [&](int token) { scalar::make_rope_table(op, token); });
  }

  void route(const Route& op) override { run_scalar(scalar::route, op, op.scores); }
  void rope_heads(const RopeHeads& op) override { run_scalar(scalar::rope_heads, op, op.heads); }
  void store_rows(const StoreRows& op) override { run_scalar(scalar::store_rows, op, op.rows); }
  void store_keys(const StoreKeys& op) override { run_scalar(scalar::store_keys, op, op.keys); }
  void compress(const Compress& op) override { run_scalar(scalar::compress, op, op.values); }
  void merge_hc_streams(const MergeHcStreams& op) override {
    run_scalar(scalar::merge_hc_streams, op, op.hc_streams);
  }
  void update_hc_streams(const UpdateHcStreams& op) override {
    run_scalar(scalar::update_hc_streams, op, op.hc_streams);
  }

 private:
  template <class Op>
  void run_scalar(void (*kernel)(const Op&, int), const Op& op, Activations tokens) {
    share_out(tokens.rows, [&](int token) { kernel(op, token); });
  }

  void share_out(int tokens, const std::function<void(int)>& body) override { for_each_token(tokens, body); }

  // Converts the input to the form that these weights need: InputBlocks for int8, and unchanged otherwise.
  // The result is valid until `slot` is used again.
  Activations operand(const Activations& input, const Matrix& weights, std::size_t slot) {
    if (weights.dtype != Dtype::int8) return input;
    const int width = weights.columns / scale_columns * static_cast<int>(sizeof(InputBlock) / sizeof(float));
    if (slot >= operands_.size()) operands_.resize(slot + 1);
    const Activations rounded{operands_[slot].floats(std::size_t{1} * input.rows * width), input.rows, width};
    for_each_token(input.rows, [&](int token) {
      kernels_.round_inputs(input.row(token), weights.columns,
                            reinterpret_cast<InputBlock*>(rounded.row(token)));
    });
    return rounded;
  }

  std::span<const Gemm> with_operands(std::span<const Gemm> ops) {
    rounded_ops_.assign(ops.begin(), ops.end());
    for (std::size_t index = 0; index < ops.size(); ++index) {
      const bool repeats = index > 0 && share_operand(ops[index - 1], ops[index]);
      rounded_ops_[index].input =
          repeats ? rounded_ops_[index - 1].input : operand(ops[index].input, ops[index].weights, index);
    }
    return rounded_ops_;
  }

  // Threads share out the contexts only if the batch is a few decode tokens. Returns the number of spans in
  // the longest context then, and otherwise 0.
  int spans_to_share(const Gqa& op) const {
    const int threads = static_cast<int>(samplers_.size());
    if (threads == 1 || op.block_count * op.cache.heads >= least_tasks_per_thread * threads) return 0;
    int spans = 0;
    for (const QueryBlock& block : std::span(op.blocks, op.block_count)) {
      if (block.tokens > 1) return 0;
      spans = std::max(spans, spans_of(block));
    }
    return spans;
  }

  void share_contexts(const Gqa& op, int most_spans) {
    const int heads = op.cache.heads;
    const int parts = divide_up(most_spans, task_spans);
    const SpanResults shape{nullptr, op.group_size, op.cache.head_width};
    const std::size_t floats = shape.floats_each() * shape.heads * most_spans;
    float* all = span_results_.floats(floats * op.block_count * heads);
    const auto results_of = [&](int unit) {
      return SpanResults{all + unit * floats, shape.heads, shape.head_width};
    };

    pool_.run(op.block_count * heads * parts, [&](int task, int) {
      const int unit = task / parts;
      const QueryBlock& block = op.blocks[unit / heads];
      const int first = task % parts * task_spans;
      kernels_.attend_to_spans(op, block, unit % heads, first, std::min(task_spans, spans_of(block) - first),
                               results_of(unit));
    });
    pool_.run(op.block_count * heads, [&](int unit, int) {
      kernels_.merge_spans(op, op.blocks[unit / heads], unit % heads, results_of(unit));
    });
  }

  template <class GemmOf>
  void multiply_runs(const Activations& input, int rows, int outputs_per_input, const GemmOf& gemm_of) {
    const int strips = divide_up(rows, strip_rows);
    pool_.run(static_cast<int>(groups_.runs().size()) * strips, [&](int task, int) {
      const ExpertGroups::Run& run = groups_.runs()[task / strips];
      Gemm gemm = gemm_of(run.expert);
      gemm.input = input;
      kernels_.gemm(gemm, task % strips, {run.first, run.count, groups_.choices(), outputs_per_input});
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
  std::vector<TopKSelector> selectors_;
  ExpertGroups groups_;
  std::vector<Gemm> rounded_ops_;
  std::vector<Scratch> operands_;
  Scratch span_results_;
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
