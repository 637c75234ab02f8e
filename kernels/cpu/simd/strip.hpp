// What the tile loops share: where a strip's panels lie, and how much of a strip fits the registers.

namespace baton::kernels::cpu::HWY_NAMESPACE {

inline constexpr int panel_vectors = panel_rows / lanes;

// 6 tokens by 2 vectors is 12 accumulators, which leaves AVX2 two registers for weights, one to broadcast
// and one for a mask.
inline constexpr int tile_tokens = 6;

// As many panels at once as fit: a register for each sum and each vector of weights, and two to spare. With
// one token a vector of weights is used immediately, and needs no register.
constexpr int panels_at_once(int tokens) {
  const int registers = HWY_TARGET == HWY_AVX2 ? 16 : 32;
  const int per_panel = panel_vectors * (tokens == 1 ? 1 : tokens + 1);
  int panels = strip_panels;
  while (panels * per_panel + 2 > registers) panels /= 2;
  return panels;
}

// A loop's progress through its segment's prefetches.
class Prefetcher {
 public:
  // A loop over some of a strip's panels leaves the earlier part to the loops over the earlier panels.
  HWY_INLINE Prefetcher(const Segment& segment, Dtype dtype, int first_panel)
      : next_(segment.prefetch.start), rate_(segment.prefetch.rate) {
    next_ += bytes_of(dtype, segment.columns) * panel_rows * first_panel * rate_ / cache_line_bytes;
  }

  // Call it for each `Bytes` that the loop reads, in all its panels together.
  template <int Bytes>
  HWY_INLINE void advance() {
    if (rate_ == 0) return;
    if constexpr (Bytes <= strip_panels * cache_line_bytes) {
      constexpr int piece = std::min(Bytes, cache_line_bytes);
      HWY_UNROLL(4)
      for (int line = 0; line < Bytes / piece; ++line, next_ += rate_ * piece / cache_line_bytes)
        prefetch_line(next_);
    } else {
      prefetch_bytes(next_, rate_ * (Bytes / cache_line_bytes));
      next_ += rate_ * (Bytes / cache_line_bytes);
    }
  }

 private:
  const std::byte* next_;
  std::size_t rate_;
};

HWY_INLINE int panels_in_strip(int first_row, int rows) {
  return std::min(strip_rows, rows - first_row) / panel_rows;
}

HWY_INLINE StripPointers strip_of(const std::byte* first, std::size_t stride, int panels) {
  StripPointers strip{};
  for (int panel = 0; panel < strip_panels; ++panel)
    strip[panel] = first + std::min(panel, panels - 1) * stride;
  return strip;
}

HWY_INLINE StripPointers strip_at(const Matrix& matrix, int first_row, int first_column) {
  return strip_of(matrix.data + matrix.offset(first_row, first_column), matrix.panel_stride,
                  panels_in_strip(first_row, matrix.rows));
}

// The f32 sums of a tile's tokens for some panels. Every loop over them is unrolled, so that they live in
// registers.
template <int Tokens, int Vectors>
struct Accumulators {
  static constexpr int count = Tokens * Vectors;

  static HWY_INLINE float* place_of(int index, StripSums* sums, int first_panel) {
    return &sums[index / Vectors][first_panel * panel_rows + index % Vectors * lanes];
  }

  HWY_INLINE Accumulators(bool continues, StripSums* sums, int first_panel) {
    HWY_UNROLL(24)
    for (int index = 0; index < count; ++index) values[index] = splat(0);
    if (!continues) return;
    HWY_UNROLL(24)
    for (int index = 0; index < count; ++index) values[index] = load(place_of(index, sums, first_panel));
  }

  HWY_INLINE void write(StripSums* sums, int first_panel) const {
    HWY_UNROLL(24)
    for (int index = 0; index < count; ++index) store(values[index], place_of(index, sums, first_panel));
  }

  Vector values[count];
};

// Runs a loop of the form of F32Tile over the whole strip.
template <class Tile>
void multiply_with(const TileGemm& gemm, StripSums* sums) {
  const int panels =
      Tile::panels == strip_panels ? strip_panels : gemm.panels;  // A constant saves registers.
  for (int panel = 0; panel < panels; panel += Tile::panels) {
    Tile tile(gemm, sums, panel);
    for (const Segment& segment : gemm.segments) tile.add(segment);
    tile.finish();
  }
}

// Picks the loop for the tile's shape. A Tile's last parameter is the most panels that it takes at once.
template <template <Dtype, int, int> class Tile, Dtype Type, int MostTokens = tile_tokens>
HWY_INLINE void multiply_by_shape(const TileGemm& gemm, StripSums* sums) {
  static constexpr auto loops = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{std::array{
        multiply_with<Tile<Type, Index + 1, strip_panels>>,
        multiply_with<Tile<Type, Index + 1, streams_by_panel(Type, Index + 1) ? 1 : strip_panels>>}...};
  }
  (std::make_integer_sequence<int, std::min(MostTokens, most_widening_tokens(Type))>());
  loops[gemm.tokens - 1][gemm.panels == 1 ? 1 : 0](gemm, sums);
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
