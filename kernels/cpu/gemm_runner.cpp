#include "kernels/cpu/gemm_runner.hpp"

#include <algorithm>

namespace baton::kernels::cpu {
namespace {

// The strip that starts at this row.
Matrix strip_from(const Matrix& weights, int first_row, int rows = strip_rows) {
  Matrix strip = weights;
  strip.data += first_row / panel_rows * weights.panel_stride;
  strip.scales += first_row / panel_rows * weights.scale_stride;
  strip.rows = std::min(rows, weights.rows - first_row);
  return strip;
}

bool share_operand(const Gemm& one, const Gemm& other) {
  return one.input.data == other.input.data && one.input.rows == other.input.rows &&
         one.input.width == other.input.width && one.weights.dtype == other.weights.dtype &&
         one.weights.columns == other.weights.columns;
}

}  // namespace

// GEMMs that run at once, with a task for each strip of weights and each run of tokens. A thread's share of
// the tasks is neighbouring strips of one run, so the thread keeps that run's inputs in its cache.
class GemmRunner::Batch {
 public:
  Batch(std::span<const Gemm> ops, int threads) : ops_(ops) {
    int tokens = 0;
    bool may_narrow = true;
    for (const Gemm& op : ops) {
      tokens = std::max(tokens, op.input.rows);
      may_narrow = may_narrow && !op.swiglu && streams_by_panel(op.weights.dtype, op.input.rows);
    }
    // A GEMM that is read panel by panel loses little to narrower strips, and threads share those more
    // evenly.
    count_strips();
    while (may_narrow && strip_rows_ > panel_rows && strips_ < least_strips_per_thread * threads) {
      strip_rows_ /= 2;
      count_strips();
    }
    runs_ = divide_up(tokens, gemm_task_tokens);
    run_tokens_ = runs_ == 0 ? 0 : padded(divide_up(tokens, runs_));  // The runs are about equal.
  }

  int tasks() const { return runs_ * strips_; }

  // It has no tokens if its GEMM has fewer than the others.
  GemmTask task(int index) const {
    auto op = ops_.begin();
    int strip = index % strips_;
    for (; strip >= strips_of(*op); ++op) strip -= strips_of(*op);
    const int first_token = index / strips_ * run_tokens_;
    return {*op,
            strip * strip_rows_,
            strip_from(op->weights, strip * strip_rows_, strip_rows_),
            {first_token, std::clamp(op->input.rows - first_token, 0, run_tokens_)}};
  }

 private:
  static constexpr int least_strips_per_thread = 8;

  int strips_of(const Gemm& op) const { return divide_up(op.weights.rows, strip_rows_); }

  void count_strips() {
    strips_ = 0;
    for (const Gemm& op : ops_) strips_ += strips_of(op);
  }

  std::span<const Gemm> ops_;
  int strip_rows_ = strip_rows;
  int strips_ = 0;
  int runs_ = 0;
  int run_tokens_ = 0;
};

void GemmRunner::gemm(std::span<const Gemm> ops) {
  ops_.assign(ops.begin(), ops.end());
  for (std::size_t index = 0; index < ops.size(); ++index) {
    const bool repeats = index > 0 && share_operand(ops[index - 1], ops[index]);
    ops_[index].input =
        repeats ? ops_[index - 1].input : operand(ops[index].input, ops[index].weights, index);
  }
  run(ops_, {});
}

void GemmRunner::mlp(Gemm gate_up, Gemm down) {
  gate_up.input = operand(gate_up.input, gate_up.weights, 0);
  gate_up.output = down.input = room_for_operand(down.input, down.weights, 1);
  run({&gate_up, 1}, form_for(down.weights));
  run({&down, 1}, {});
}

void GemmRunner::experts(const Moe& op) {
  groups_.assign(op, gemm_task_tokens);
  const Activations inner = room_for_operand(op.inner.first(op.input.rows * op.picks), op.down, 1);
  run_experts({.input = operand(op.input, op.gate_up, 0),
               .weights = op.gate_up,
               .bias = op.gate_up_bias,
               .swiglu = true,
               .output = inner,
               .glu = op.glu},
              2 * op.inner.width, op.picks, form_for(op.down));
  run_experts({.input = inner, .weights = op.down, .bias = op.down_bias, .output = op.results},
              op.results.width, 1, {});
}

// A table for the input in the form in which it is multiplied with these weights. That is the input itself
// for f32. Any other is valid until `slot` is used again.
Activations GemmRunner::room_for_operand(const Activations& input, const Matrix& weights, std::size_t slot) {
  const Operand form = form_for(weights).operand;
  if (form == Operand::f32) return input;
  // An odd number of cache lines, so that a tile's rows fall into different sets of the CPU's cache.
  const int lines = divide_up(static_cast<int>(operand_bytes(form, weights.columns)), cache_line_bytes) | 1;
  const int width = lines * cache_line_bytes / static_cast<int>(sizeof(float));
  if (slot >= operands_.size()) operands_.resize(slot + 1);
  return {operands_[slot].floats(std::size_t{1} * input.rows * width), input.rows, width};
}

Activations GemmRunner::operand(const Activations& input, const Matrix& weights, std::size_t slot) {
  const Operand form = form_for(weights).operand;
  if (form == Operand::f32) return input;
  const Activations rounded = room_for_operand(input, weights, slot);
  pool_.run_in_groups(input.rows, row_task_tokens(input.rows), [&](int token) {
    kernels_.make_operand(form, weights.dtype, input.row(token), weights.columns, rounded.row(token));
  });
  return rounded;
}

void GemmRunner::run(std::span<const Gemm> ops, OutputForm output_form) {
  const Batch batch(ops, pool_.threads());
  if (batch.tasks() == 0) return;
  const Matrix* next_strips = remember_order(batch);
  pool_.run(batch.tasks(), [this, batch, next_strips, output_form](int index, int thread) {
    GemmTask task = batch.task(index);
    if (task.tokens.count == 0) return;
    const bool is_last = index + 1 == batch.tasks() || index + 1 == pool_.end_of_share(thread, batch.tasks());
    task.output_form = output_form;
    task.upcoming = is_last ? next_strips[thread] : batch.task(index + 1).strip;
    kernels_.gemm(arithmetic_, task);
  });
}

// Every step runs the same GEMMs in the same order. So this notes each thread's first strip of this batch,
// for the batch before it, and returns those of the batch that followed this one the last time.
const Matrix* GemmRunner::remember_order(const Batch& batch) {
  for (int thread = 0; last_successors_ != nullptr && thread < pool_.threads(); ++thread) {
    const int first = pool_.end_of_share(thread - 1, batch.tasks());
    const Matrix strip = first < batch.tasks() ? batch.task(first).strip : Matrix{};
    // Other threads read these, so a needless store would cost them a cache miss.
    if (last_successors_[thread].data != strip.data) last_successors_[thread] = strip;
  }
  last_successors_ = successors_.try_emplace(batch.task(0).strip.data, pool_.threads()).first->second.data();
  return last_successors_;
}

// `all` has the weights of all the rank's experts, one after another.
void GemmRunner::run_experts(const Gemm& all, int expert_rows, int outputs_per_input,
                             OutputForm output_form) {
  const int strips = divide_up(expert_rows, strip_rows);
  const int tasks = static_cast<int>(groups_.runs().size()) * strips;
  const auto strip_of = [&](int task) {
    const int expert = groups_.runs()[task / strips].expert;
    return strip_from(all.weights.row_range(expert * expert_rows, expert_rows), task % strips * strip_rows);
  };
  pool_.run(tasks, [&](int task, int) {
    const ExpertGroups::Run& run = groups_.runs()[task / strips];
    Gemm own = all;
    if (all.bias != nullptr) own.bias += std::ptrdiff_t{run.expert} * expert_rows;
    kernels_.gemm(arithmetic_, {.op = own,
                                .first_row = task % strips * strip_rows,
                                .strip = strip_of(task),
                                .tokens = {run.first, run.count, groups_.choices(), outputs_per_input},
                                .output_form = output_form,
                                .upcoming = task + 1 < tasks ? strip_of(task + 1) : Matrix{}});
  });
}

}  // namespace baton::kernels::cpu
