// The tile loop in f32, for weights of every floating-point type. Each output is one chain of multiply-adds
// over the columns in order.

namespace baton::kernels::cpu::HWY_NAMESPACE {

template <Dtype Type, int Tokens, int MostPanels>
class F32Tile {
 public:
  // Widening four bits takes about as many registers as a second token.
  static constexpr int panels =
      std::min(MostPanels, panels_at_once(has_four_bits(Type) ? std::max(Tokens, 2) : Tokens));

  HWY_INLINE F32Tile(const TileGemm& gemm, StripSums* sums, int first_panel)
      : results_(sums), first_panel_(first_panel), sums_(gemm.continues, sums, first_panel) {
    for (int token = 0; token < Tokens; ++token)
      inputs_[token] = static_cast<const float*>(gemm.inputs[token]);
  }

  HWY_INLINE void add(const Segment& segment) {
    Prefetcher prefetcher(segment, Type, first_panel_);
    if constexpr (is_scaled(Type)) {
      for (int column = 0; column < segment.columns; column += run_columns)
        add_scaled(segment, column, prefetcher);
    } else {
      add_unscaled(segment, prefetcher);
    }
  }

  HWY_INLINE void finish() const { sums_.write(results_, first_panel_); }

 private:
  static constexpr int vectors = panels * panel_vectors;
  static constexpr int run_columns = scale_run(Type);
  // What is read at a time: two columns, or a cache line of a scaled type.
  static constexpr int step_columns = is_scaled(Type) ? line_columns(Type) : 2;
  static constexpr int step_bytes = bytes_of(Type, step_columns) * panel_rows;

  HWY_INLINE void add_unscaled(const Segment& segment, Prefetcher& prefetcher) {
    const std::ptrdiff_t end = segment.first_input + segment.columns;
    std::ptrdiff_t input = segment.first_input;
    std::ptrdiff_t offset = 0;
    for (; input + 1 < end; input += step_columns, offset += step_bytes) {
      prefetcher.advance<panels * step_bytes>();
      add_step(segment, offset, input);
    }
    if (input < end) add_column<0>(segment, offset, input);
  }

  HWY_INLINE void add_scaled(const Segment& segment, int first_column, Prefetcher& prefetcher) {
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* scales = segment.scales[first_panel_ + vector / panel_vectors];
      readers_[vector].load_scales(scales, segment.groups, first_column, vector % panel_vectors);
    }
    std::ptrdiff_t offset = bytes_of(Type, first_column) * panel_rows;
    HWY_UNROLL(1)
    for (int column = 0; column < run_columns; column += step_columns, offset += step_bytes) {
      prefetcher.advance<panels * step_bytes>();
      add_step(segment, offset, segment.first_input + first_column + column);
    }
  }

  template <int Column = 0>
  HWY_INLINE void add_step(const Segment& segment, std::ptrdiff_t offset, std::ptrdiff_t input) {
    add_column<Column>(segment, offset, input + Column);
    if constexpr (Column + 1 < step_columns) add_step<Column + 1>(segment, offset, input);
  }

  template <int Column>
  HWY_INLINE void add_column(const Segment& segment, std::ptrdiff_t offset, std::ptrdiff_t input) {
    Vector weights[vectors];
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* step = segment.panels[first_panel_ + vector / panel_vectors] + offset;
      if constexpr (is_scaled(Type)) {
        weights[vector] = readers_[vector].template read<Column>(step, vector % panel_vectors);
      } else {
        weights[vector] = load_column<Type, Column>(step, vector % panel_vectors);
      }
    }
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) {
      Vector& sum = sums_.values[index];
      sum = hn::MulAdd(splat(inputs_[index / vectors][input]), weights[index % vectors], sum);
    }
  }

  const float* inputs_[Tokens];
  StripSums* results_;
  int first_panel_;
  Accumulators<Tokens, vectors> sums_;
  ColumnReader<Type> readers_[vectors];
};

inline void multiply_f32(const TileGemm& gemm, StripSums* sums) {
  switch (gemm.dtype) {
    case Dtype::bf16:
      return multiply_by_shape<F32Tile, Dtype::bf16>(gemm, sums);
    case Dtype::f16:
      return multiply_by_shape<F32Tile, Dtype::f16>(gemm, sums);
    case Dtype::fp8:
      return multiply_by_shape<F32Tile, Dtype::fp8>(gemm, sums);
    case Dtype::f32:
      return multiply_by_shape<F32Tile, Dtype::f32>(gemm, sums);
    default:
      return with_scaled_type(gemm.dtype, [&]<Dtype Type> { multiply_by_shape<F32Tile, Type>(gemm, sums); });
  }
}

inline constexpr TileKernel f32_tiles{multiply_f32, tile_tokens, Operand::f32};
// gemm() widens int8 and int4 weights to f32 for these.
inline constexpr TileKernel rotated_f32_tiles{multiply_f32, tile_tokens, Operand::rotated_f32};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
