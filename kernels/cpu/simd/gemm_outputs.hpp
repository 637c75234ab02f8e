// What follows a CPU GEMM's sums: adding its slices, the bias and SwiGLU.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// The slices' sums are added as a tree. Those that still await a partner are on a stack: after slice 2, for
// example, it holds the sum of slices 0 and 1, and then slice 2.
struct SliceTree {
  static constexpr int most_depths = std::bit_width(unsigned{max_slices});

  // Where a slice's sums go on the stack.
  static int depth_of(unsigned slice) { return std::popcount(slice); }
  // How many times the top two are then added.
  static int merges_after(unsigned slice) { return std::countr_one(slice); }

  static std::span<const int> slice_ends(const Gemm& op) {
    return op.slice_ends.empty() ? std::span(&op.weights.columns, 1) : op.slice_ends;
  }

  static HWY_INLINE void merge(StripSums* lower, const StripSums* upper, int tokens, int rows) {
    for (int token = 0; token < tokens; ++token) {
      HWY_UNROLL(4)
      for (int row = 0; row < rows; row += lanes)
        store(load(&lower[token][row]) + load(&upper[token][row]), &lower[token][row]);
    }
  }
};

HWY_INLINE Vector with_bias(const float* sums, const float* bias, int row) {
  return bias != nullptr ? load(sums + row) + load(bias + row) : load(sums + row);
}

HWY_INLINE void swiglu(const GemmTask& task, const float* bias, const StripSums& sums, float* gated) {
  const Glu& glu = task.op.glu;
  const Vector limit = splat(glu.limit);
  for (int column = 0; column < task.strip.rows / 2; column += lanes) {
    const int row = column / panel_rows * 2 * panel_rows + column % panel_rows;
    const Vector gate = hn::Min(limit, with_bias(sums.data(), bias, row));
    const Vector up = hn::Max(hn::Neg(limit), hn::Min(limit, with_bias(sums.data(), bias, row + panel_rows)));
    store(gated_by(glu, gate) * (up + splat(glu.up_offset)), gated + column);
  }
}

// For a tile of the task's tokens.
inline void write_outputs(const GemmTask& task, int first_token, int tokens, const StripSums* sums) {
  const Gemm& op = task.op;
  const int rows = task.strip.rows;
  const float* bias = op.bias != nullptr ? op.bias + task.first_row : nullptr;
  const auto output_row = [&](int token) { return op.output.row(task.tokens.output(first_token + token)); };
  if (!op.swiglu) {
    for (int token = 0; token < tokens; ++token) {
      float* output = output_row(token) + task.first_row;
      for (int row = 0; row < rows; row += lanes)
        store(with_bias(sums[token].data(), bias, row), output + row);
    }
    return;
  }

  // A strip gives each token one block of the next GEMM's input.
  static_assert(strip_rows == 2 * scale_columns);
  alignas(cache_line_bytes) std::array<std::array<float, scale_columns>, max_tile_tokens> gated;
  for (int token = 0; token < tokens; ++token) swiglu(task, bias, sums[token], gated[token].data());
  const OutputForm form = task.output_form;
  const std::size_t offset = operand_bytes(form.operand, task.first_row / 2);
  const auto target_of = [&](int token) { return reinterpret_cast<std::byte*>(output_row(token)) + offset; };
  if (form.operand != Operand::int8) {
    for (int token = 0; token < tokens; ++token)
      make_operand(form.operand, form.weights, gated[token].data(), rows / 2, target_of(token));
    return;
  }
  for (int first = 0; first < tokens; first += lanes) {
    round_blocks(
        gated[first].data(), std::min(lanes, tokens - first), form.weights,
        [&](int index) -> InputBlock& { return *reinterpret_cast<InputBlock*>(target_of(first + index)); });
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
