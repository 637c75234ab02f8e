// The tile loop for AVX-512 BF16, which multiplies pairs of bf16 and adds them in f32. Each output is one
// chain over the pairs of columns in order.

namespace baton::kernels::cpu::HWY_NAMESPACE {

template <Dtype Type, int Tokens, int MostPanels>
class Bf16Tile {
 public:
  static constexpr int panels = MostPanels;

  HWY_INLINE Bf16Tile(const TileGemm& gemm, StripSums* sums, int)
      : results_(sums), sums_(gemm.continues, sums, 0) {
    for (int token = 0; token < Tokens; ++token)
      inputs_[token] = static_cast<const std::uint16_t*>(gemm.inputs[token]);
  }

  HWY_INLINE void add(const Segment& segment) {
    Prefetcher prefetcher(segment, Type, 0);
    if constexpr (is_scaled(Type)) {
      for (int column = 0; column < segment.columns; column += run_columns)
        add_scaled(segment, column, prefetcher);
    } else {
      load_scales(segment, 0);
      const std::ptrdiff_t pairs = segment.columns / 2;
      for (std::ptrdiff_t pair = 0; pair < pairs; ++pair) {
        prefetcher.advance<panels * pair_bytes>();
        add_pair(segment, 0, pair);
      }
      if (segment.columns % 2 != 0) add_pair(segment, 0, pairs, true);
    }
  }

  HWY_INLINE void finish() const { sums_.write(results_, 0); }

 private:
  static constexpr int run_columns = scale_run(Type);
  static constexpr int pair_bytes = bytes_of(Type, 2) * panel_rows;
  static constexpr int line_pairs = cache_line_bytes / pair_bytes;

  HWY_INLINE void load_scales(const Segment& segment, int column) {
    HWY_UNROLL(4)
    for (int panel = 0; panel < panels; ++panel)
      readers_[panel].load_scales(segment.scales[panel], segment.groups, column);
  }

  HWY_INLINE void add_scaled(const Segment& segment, int first_column, Prefetcher& prefetcher) {
    load_scales(segment, first_column);
    HWY_UNROLL(1)
    for (int column = first_column; column < first_column + run_columns; column += 2 * line_pairs) {
      prefetcher.advance<panels * cache_line_bytes>();
      HWY_UNROLL(4)
      for (int pair = 0; pair < line_pairs; ++pair) add_pair(segment, column, pair);
    }
  }

  HWY_INLINE void add_pair(const Segment& segment, std::ptrdiff_t first_column, std::ptrdiff_t pair,
                           bool is_half = false) {
    Pairs weights[panels];
    HWY_UNROLL(4)
    for (int panel = 0; panel < panels; ++panel) {
      weights[panel] =
          readers_[panel].read(segment.panels[panel] + bytes_of(Type, first_column) * panel_rows, pair);
      if (is_half) weights[panel] = first_of(weights[panel]);
    }
    HWY_UNROLL(6)
    for (int token = 0; token < Tokens; ++token) {
      std::int32_t both = 0;
      std::memcpy(&both, inputs_[token] + segment.first_input + first_column + 2 * pair, sizeof both);
      const Pairs inputs = _mm512_set1_epi32(both);
      HWY_UNROLL(4)
      for (int panel = 0; panel < panels; ++panel)
        add_pair_products(sums_.values[token * panels + panel], inputs, weights[panel]);
    }
  }

  const std::uint16_t* inputs_[Tokens];
  StripSums* results_;
  Accumulators<Tokens, panels> sums_;
  PairReader<Type> readers_[panels];
};

inline void multiply_bf16(const TileGemm& gemm, StripSums* sums) {
  switch (gemm.dtype) {
    case Dtype::fp8:
      return multiply_by_shape<Bf16Tile, Dtype::fp8>(gemm, sums);
    case Dtype::bf16:
      return multiply_by_shape<Bf16Tile, Dtype::bf16>(gemm, sums);
    default:
      return with_scaled_type(gemm.dtype, [&]<Dtype Type> { multiply_by_shape<Bf16Tile, Type>(gemm, sums); });
  }
}

inline constexpr TileKernel bf16_tiles{multiply_bf16, tile_tokens, Operand::bf16};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
