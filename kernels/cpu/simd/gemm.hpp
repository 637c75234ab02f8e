// The CPU's GEMM, with its bias and SwiGLU. One call computes one strip of outputs for a run of tokens. The
// strip's weights come from memory for the first tile of tokens, and from cache for the other tiles.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// How far ahead each of a strip's four panels is prefetched. Together the four cover the latency of memory.
inline constexpr std::ptrdiff_t weight_prefetch_bytes = 2048;

HWY_INLINE void add_tiles(TileSums& sums, const TileSums& more, const TileGemm& part) {
  for (int token = 0; token < part.tokens; ++token) {
    for (int row = 0; row < part.panels * panel_rows; row += lanes) {
      store(load(&sums[token][row]) + load(&more[token][row]), &sums[token][row]);
    }
  }
}

HWY_INLINE Vector with_bias(const float* sums, const float* bias, int row) {
  return bias != nullptr ? load(sums + row) + load(bias + row) : load(sums + row);
}

HWY_INLINE Vector silu(Vector x) {
  return x / (splat(1) + exp(hn::Min(hn::Neg(x), splat(exp_limit))));
}

HWY_INLINE void write_outputs(const Gemm& op, const float* sums, int token, int first_row, int rows) {
  const float* bias = op.bias != nullptr ? op.bias + first_row : nullptr;
  if (!op.swiglu) {
    float* output = op.output.row(token) + first_row;
    for (int row = 0; row < rows; row += lanes) store(with_bias(sums, bias, row), output + row);
    return;
  }
  float* output = op.output.row(token) + first_row / 2;
  const Vector limit = splat(op.limit);
  for (int column = 0; column < rows / 2; column += lanes) {
    const int row = column / panel_rows * 2 * panel_rows + column % panel_rows;
    const Vector gate = hn::Min(limit, with_bias(sums, bias, row));
    const Vector up = hn::Max(hn::Neg(limit), hn::Min(limit, with_bias(sums, bias, row + panel_rows)));
    store(silu(gate) * up, output + column);
  }
}

inline void gemm(const Gemm& op, int strip, const TokenRows& tokens) {
  const Matrix& weights = op.weights;
  const int first_row = strip * strip_rows;
  const int panels = panels_in_strip(first_row, weights.rows);
  const std::span<const int> ends = op.slice_ends.empty() ? std::span(&weights.columns, 1) : op.slice_ends;
  const int slices = static_cast<int>(ends.size());
  std::array<Segment, max_slices> segments;
  for (int slice = 0; slice < slices; ++slice) {
    const int first = slice == 0 ? 0 : ends[slice - 1];
    segments[slice] = {
        strip_at(weights, first_row, first), first, ends[slice] - first, weight_prefetch_bytes,
        strip_of(weights.scales + weights.scale_offset(first_row, first), weights.scale_stride, panels)};
  }

  alignas(cache_line_bytes) std::array<TileSums, max_slices> sums;
  TileGemm part{.dtype = weights.dtype, .panels = panels};
  for (int tile = 0; tile < tokens.count; tile += tile_tokens) {
    part.tokens = std::min(tile_tokens, tokens.count - tile);
    for (int token = 0; token < part.tokens; ++token) {
      part.inputs[token] = op.input.row(tokens.input(tile + token));
    }
    for (int slice = 0; slice < slices; ++slice) {
      part.segments = std::span(&segments[slice], 1);
      weights.dtype == Dtype::int8 ? multiply_integers(part, sums[slice]) : multiply(part, sums[slice]);
    }
    for (int gap = 1; gap < slices; gap *= 2) {
      for (int slice = 0; slice < slices; slice += 2 * gap) add_tiles(sums[slice], sums[slice + gap], part);
    }
    for (int token = 0; token < part.tokens; ++token) {
      write_outputs(op, sums[0][token].data(), tokens.output(tile + token), first_row,
                    part.panels * panel_rows);
    }
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
