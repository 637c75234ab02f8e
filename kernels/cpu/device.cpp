// The CPU device. It cuts each operation into tasks for the thread pool. No sum spans two tasks, so the way
// that the work is cut changes no bits.
#include "kernels/cpu/device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cpu/gemm_runner.hpp"
#include "kernels/cpu/indexer_top_k.hpp"
#include "kernels/cpu/sampler.hpp"
#include "kernels/cpu/scalar/scalar.hpp"
#include "kernels/cpu/scratch.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/cpu/tile_probe.hpp"
#include "kernels/host_device.hpp"

namespace baton::kernels {
namespace cpu {
namespace {

// Raise it whenever a kernel's bits or the format of a page change.
constexpr int kernel_version = 2;

// Rows wider than this are logits.
constexpr int task_logits = 1 << 14;

// About ten microseconds of one token's attention.
constexpr int task_spans = 2;

// With fewer, some threads would be idle for much of an operation.
constexpr int least_tasks_per_thread = 4;

class CpuDevice final : public HostDevice {
 public:
  CpuDevice(const SimdKernels& kernels, const Arithmetic& arithmetic, int threads)
      : kernels_(kernels),
        arithmetic_(arithmetic),
        samplers_(std::max(threads, 1), Sampler(kernels)),
        selectors_(samplers_.size(), TopKSelector(kernels, arithmetic)),
        pool_(threads) {}

  std::string numerics_id() const override {
    const std::string id = fmt::format("cpu-{}-{}", arithmetic_.name, kernel_version);
    // A build with Debian 13's Highway 1.2 gives other bits than one with Debian 12's Highway 1.0.
    return BATON_HIGHWAY_MINOR == 0 ? id : fmt::format("{}-hwy1.{}", id, BATON_HIGHWAY_MINOR);
  }
  std::uint64_t tasks_done() const override { return pool_.callers_tasks(); }

  Dtype rounds_inputs_to(Dtype weights) const override {
    const Operand form = arithmetic_.for_type(weights).inputs;
    return form == Operand::int8 ? Dtype::int8 : form == Operand::bf16 ? Dtype::bf16 : Dtype::f32;
  }

  void add_norm(const AddNorm& op) override {
    for_each_token(op.residual.rows, [&](int token) { kernels_.add_norm(op, token); });
  }

  void gemm(std::span<const Gemm> ops) override { gemms_.gemm(ops); }
  void mlp(const Gemm& gate_up, const Gemm& down) override { gemms_.mlp(gate_up, down); }

  void mark_overflows(const MarkOverflows& op) override {
    for_each_row(op.tables.front(), [&](int row) {
      for (const Activations& table : op.tables) {
        if (kernels_.any_overflowed({table.row(row), table.row(row) + op.columns_of(table)})) op.mark(row);
      }
    });
  }

  void activate(const Activate& op) override {
    for_each_row(op.input, [&](int token) { kernels_.activate(op, token); });
  }

  void short_conv(const ShortConv& op) override {
    const int parts = static_cast<int>(op.parts.size());
    const int each = op.state.key_heads * parts;
    pool_.run(op.state.sequences.count * each, [&](int task, int) {
      kernels_.short_conv(op, op.state.sequences.first_tokens[task / each], task % parts,
                          task % each / parts);
    });
  }

  void delta_rule(const DeltaRule& op) override {
    const int heads = op.value_heads();
    pool_.run(op.state.sequences.count * heads, [&](int task, int) {
      kernels_.delta_rule(op, op.state.sequences.first_tokens[task / heads], task % heads);
    });
  }

  void rope_and_store(const RopeAndStore& op) override {
    for_each_token(op.queries.rows, [&](int token) { kernels_.rope_and_store(op, token); });
  }

  void gqa(const Gqa& op) override {
    const int heads = op.cache.heads;
    if (const int spans = spans_to_share(op); spans > task_spans) return share_contexts(op, spans);
    pool_.run(op.block_count * heads,
              [&](int task, int) { kernels_.gqa(arithmetic_, op, op.blocks[task / heads], task % heads); });
  }

  void sample(const Sample& op) override {
    pool_.run(op.logits.rows,
              [&](int row, int thread) { op.results[row] = samplers_[thread].sample(op, row); });
  }

  void moe(const Moe& op) override {
    gemms_.experts(op);
    for_each_token(op.input.rows, [&](int token) { kernels_.add_expert_results(op, token); });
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
    pool_.run(op.queries.rows * parts, [&](int task, int) {
      kernels_.mla(arithmetic_, op, task / parts, task % parts * mla_task_heads);
    });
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

  // Threads share out the contexts only if the batch is a few decode tokens. Returns the number of spans in
  // the longest context then, and otherwise 0.
  int spans_to_share(const Gqa& op) const {
    const int threads = static_cast<int>(samplers_.size());
    if (threads == 1 || op.block_count * op.cache.heads >= least_tasks_per_thread * threads) return 0;
    int spans = 0;
    for (const QueryBlock& block : std::span(op.blocks, op.block_count)) {
      if (block.tokens > 1) return 0;
      spans = std::max(spans, SpanRange::of(op, block).count);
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
      kernels_.attend_to_spans(arithmetic_, op, block, unit % heads, first,
                               std::min(task_spans, SpanRange::of(op, block).count - first),
                               results_of(unit));
    });
    pool_.run(op.block_count * heads, [&](int unit, int) {
      kernels_.merge_spans(op, op.blocks[unit / heads], unit % heads, results_of(unit));
    });
  }

  template <class Body>
  void for_each_token(int tokens, const Body& body) {
    pool_.run_in_groups(tokens, row_task_tokens(tokens), body);
  }

  // A row of logits is enough work for a task.
  template <class Body>
  void for_each_row(const Activations& table, const Body& body) {
    pool_.run_in_groups(table.rows, table.width > task_logits ? 1 : row_task_tokens(table.rows), body);
  }

  const SimdKernels& kernels_;
  const Arithmetic& arithmetic_;
  std::vector<Sampler> samplers_;
  std::vector<TopKSelector> selectors_;
  Scratch span_results_;
  ThreadPool pool_;
  GemmRunner gemms_{kernels_, arithmetic_, pool_};
};

}  // namespace

const InstructionSet* best_instruction_set() {
  static const auto best = std::ranges::find_if(instruction_sets(), [](const InstructionSet& each) {
    return each.is_supported && multiplies_exactly(each.fastest);
  });
  return best == instruction_sets().end() ? nullptr : &*best;
}

std::unique_ptr<Device> make_device(const InstructionSet& instructions, int threads, Precision precision) {
  const SimdKernels& kernels = *instructions.kernels;
  return std::make_unique<CpuDevice>(
      kernels, precision == Precision::f32 ? kernels.f32 : instructions.fastest, threads);
}

}  // namespace cpu

std::unique_ptr<Device> make_cpu_device(int threads, Precision precision) {
  const cpu::InstructionSet* best = cpu::best_instruction_set();
  return best == nullptr ? make_reference_device() : cpu::make_device(*best, threads, precision);
}

}  // namespace baton::kernels
