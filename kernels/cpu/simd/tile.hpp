// The inner loop of every CPU GEMM: up to 6 tokens by a strip of 4 panels. gemm() runs it on weights, and
// attention runs it on the keys and values of pages.
//
// Each output is one chain of multiply-adds over the columns in order, whatever the tile's shape. That is why
// a token gets the same bits alone and in a batch.

namespace baton::kernels::cpu::HWY_NAMESPACE {

inline constexpr int panel_vectors = panel_rows / lanes;
inline constexpr int cache_line_bytes = 64;

// A run of columns of a strip.
struct Segment {
  // Each panel, at the run's first column. Entries past `TileGemm::panels` repeat the last panel, and their
  // sums are unused.
  std::array<const std::byte*, strip_panels> panels;
  int first_input;  // The column of the inputs at which the run starts.
  int columns;
  std::ptrdiff_t prefetch_ahead;  // The distance from each byte read to a byte that will be needed soon.
  std::array<const std::byte*, strip_panels> scales;  // Like `panels`, for a scaled type.
};

using TileSums = std::array<std::array<float, strip_rows>, tile_tokens>;

struct TileGemm {
  Dtype dtype;
  int tokens;
  int panels;
  std::array<const float*, tile_tokens> inputs;
  std::span<const Segment> segments;
};

// As many panels at once as fit: a register for each sum and each vector of weights, and two to spare. With
// one token a vector of weights is used immediately, and needs no register.
constexpr int panels_at_once(int tokens) {
  const int registers = HWY_TARGET == HWY_AVX2 ? 16 : 32;
  const int per_panel = panel_vectors * (tokens == 1 ? 1 : tokens + 1);
  int panels = strip_panels;
  while (panels * per_panel + 2 > registers) panels /= 2;
  return panels;
}

// A GEMM of a few tokens is bound by memory, and the L1 cache tracks too few misses to keep memory busy. So
// such a GEMM prefetches into L2, which on Zen 4 streams a quarter faster.
template <int Tokens>
inline constexpr int prefetch_locality = Tokens <= 4 ? 2 : 3;

// Every loop over tokens, panels and vectors is unrolled, so that the sums live in registers.
template <Dtype Type, int Tokens>
class Tile {
 public:
  static constexpr int panels = panels_at_once(Tokens);

  HWY_INLINE Tile(const TileGemm& gemm, int first_panel) : inputs_(gemm.inputs), first_panel_(first_panel) {
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) sums_[index] = splat(0);
  }

  HWY_INLINE void add(const Segment& segment) {
    if constexpr (is_scaled(Type)) {
      for (int column = 0; column < segment.columns; column += scale_columns) add_scaled(segment, column);
    } else {
      add_unscaled(segment);
    }
  }

  HWY_INLINE void write(TileSums& sums) const {
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) {
      store(sums_[index], &sums[index / vectors][first_panel_ * panel_rows + index % vectors * lanes]);
    }
  }

 private:
  static constexpr int vectors = panels * panel_vectors;
  // What is read at a time: two columns, or a cache line of a scaled type.
  static constexpr int step_columns = Type == Dtype::mxfp4 ? 8 : Type == Dtype::scaled_fp8 ? 4 : 2;
  static constexpr int step_bytes = bytes_of(Type, step_columns) * panel_rows;

  HWY_INLINE void add_unscaled(const Segment& segment) {
    const std::ptrdiff_t end = segment.first_input + segment.columns;
    std::ptrdiff_t input = segment.first_input;
    std::ptrdiff_t offset = 0;
    for (; input + 1 < end; input += step_columns, offset += step_bytes) add_step(segment, offset, input);
    if (input < end) add_column<0>(segment, offset, input);
  }

  HWY_INLINE void add_scaled(const Segment& segment, int first_column) {
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* scales = segment.scales[first_panel_ + vector / panel_vectors];
      scales_[vector] = load_scales<Type>(scales + scale_bytes(Type, first_column), vector % panel_vectors);
    }
    std::ptrdiff_t offset = bytes_of(Type, first_column) * panel_rows;
    HWY_UNROLL(1)
    for (int column = 0; column < scale_columns; column += step_columns, offset += step_bytes) {
      add_step(segment, offset, segment.first_input + first_column + column);
    }
  }

  template <int Column = 0>
  HWY_INLINE void add_step(const Segment& segment, std::ptrdiff_t offset, std::ptrdiff_t input) {
    if constexpr (Column == 0) prefetch(segment, offset + segment.prefetch_ahead);
    add_column<Column>(segment, offset, input + Column);
    if constexpr (Column + 1 < step_columns) add_step<Column + 1>(segment, offset, input);
  }

  HWY_INLINE void prefetch(const Segment& segment, std::ptrdiff_t offset) const {
    constexpr int lines = divide_up(step_bytes, cache_line_bytes);
    HWY_UNROLL(8)
    for (int index = 0; index < panels * lines; ++index) {
      const std::byte* line =
          segment.panels[first_panel_ + index / lines] + offset + index % lines * cache_line_bytes;
      __builtin_prefetch(line, 0, prefetch_locality<Tokens>);
    }
  }

  template <int Column>
  HWY_INLINE void add_column(const Segment& segment, std::ptrdiff_t offset, std::ptrdiff_t input) {
    Vector weights[vectors];
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* step = segment.panels[first_panel_ + vector / panel_vectors] + offset;
      if constexpr (is_scaled(Type)) {
        weights[vector] = load_unscaled<Type, Column>(step, vector % panel_vectors) * scales_[vector];
      } else {
        weights[vector] = load_column<Type, Column>(step, vector % panel_vectors);
      }
    }
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) {
      sums_[index] =
          hn::MulAdd(splat(inputs_[index / vectors][input]), weights[index % vectors], sums_[index]);
    }
  }

  const std::array<const float*, tile_tokens>& inputs_;
  int first_panel_;
  Vector sums_[Tokens * vectors];
  Vector scales_[vectors] = {};
};

template <Dtype Type, int Tokens>
void multiply_as(const TileGemm& gemm, TileSums& sums) {
  for (int panel = 0; panel < gemm.panels; panel += Tile<Type, Tokens>::panels) {
    Tile<Type, Tokens> tile(gemm, panel);
    for (const Segment& segment : gemm.segments) tile.add(segment);
    tile.write(sums);
  }
}

template <Dtype Type>
inline constexpr std::array multiply_by_tokens{multiply_as<Type, 1>, multiply_as<Type, 2>,
                                               multiply_as<Type, 3>, multiply_as<Type, 4>,
                                               multiply_as<Type, 5>, multiply_as<Type, 6>};

// sums[token][row] = the sum over all the segments' columns, from zero.
HWY_INLINE void multiply(const TileGemm& gemm, TileSums& sums) {
  // In the order of Dtype.
  static constexpr std::array by_type{
      multiply_by_tokens<Dtype::f32>,        multiply_by_tokens<Dtype::bf16>,
      multiply_by_tokens<Dtype::f16>,        multiply_by_tokens<Dtype::fp8>,
      multiply_by_tokens<Dtype::scaled_fp8>, multiply_by_tokens<Dtype::mxfp4>};
  by_type[static_cast<int>(gemm.dtype)][gemm.tokens - 1](gemm, sums);
}

HWY_INLINE int panels_in_strip(int first_row, int rows) {
  return std::min(strip_rows, rows - first_row) / panel_rows;
}

HWY_INLINE std::array<const std::byte*, strip_panels> strip_of(const std::byte* first, std::size_t stride,
                                                               int panels) {
  std::array<const std::byte*, strip_panels> strip{};
  for (int panel = 0; panel < strip_panels; ++panel)
    strip[panel] = first + std::min(panel, panels - 1) * stride;
  return strip;
}

HWY_INLINE std::array<const std::byte*, strip_panels> strip_at(const Matrix& matrix, int first_row,
                                                               int first_column) {
  return strip_of(matrix.data + matrix.offset(first_row, first_column), matrix.panel_stride,
                  panels_in_strip(first_row, matrix.rows));
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
