// The CPU's MLA in f32, for one token and many heads. Each cached row is read once for all the heads.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// A span's cached rows in f32, as a packed matrix with one column for each cached row.
class F32MlaSpan {
 public:
  static constexpr int most_rows = 32;

  void decode(const RowFormat& format, const std::byte* stored, int row) {
    for (int channel = 0; channel < format.width; channel += lanes)
      store(load_channels(format, stored, channel), &values_[index_of(row, channel)]);
  }

  Vector at(int row, int channel) const { return load(&values_[index_of(row, channel)]); }

  Matrix matrix(int width) const {
    return {reinterpret_cast<const std::byte*>(values_.data()), Dtype::f32, width, most_rows,
            panel_floats * sizeof(float)};
  }

 private:
  // One cache line more than a panel needs, so that panels fall into different sets of the CPU's cache.
  static constexpr int panel_floats = (most_rows + 1) * panel_rows;

  static std::size_t index_of(std::size_t row, std::size_t channel) {
    return channel / panel_rows * panel_floats + row * panel_rows + channel % panel_rows;
  }

  alignas(cache_line_bytes) std::array<float, std::size_t{max_mla_width} / panel_rows * panel_floats> values_;
};

class F32Mla {
 public:
  F32Mla(const Mla& op, int token, int first_head)
      : op_(op),
        token_(token),
        width_(op.cache.format.width),
        queries_(op.queries.row(token) + first_head * width_),
        softmax_(op, token, first_head) {}

  void run() {
    const int rows = op_.rows_of(token_);
    for (int first = 0; first < rows; first += F32MlaSpan::most_rows)
      add_span(first, std::min(F32MlaSpan::most_rows, rows - first));
    softmax_.finish();
  }

 private:
  // These sizes fill the registers: a sum for each head and row, a vector of each row, and a vector of one
  // query.
  static constexpr int score_heads = 4;
  static constexpr int score_rows = HWY_TARGET == HWY_AVX2 ? 2 : 4;

  void add_span(int first, int rows) {
    const RowFormat format = op_.cache.format;
    for (int row = 0; row < rows; ++row) span_.decode(format, op_.row(token_, first + row), row);
    for (int row = 0; row < rows; row += score_rows) {
      for (int head = 0; head < softmax_.heads(); head += score_heads) score(head, row, rows - 1);
    }
    softmax_.add_span(f32_tiles, span_.matrix(format.width), rows);
  }

  // A head or row past the end repeats the last head or row.
  void score(int first_head, int first_row, int last_row) {
    Vector sums[score_heads * score_rows];
    HWY_UNROLL(16)
    for (Vector& sum : sums) sum = splat(0);
    for (int channel = 0; channel < width_; channel += lanes) {
      HWY_UNROLL(16)
      for (int index = 0; index < score_heads * score_rows; ++index) {
        const float* query =
            queries_ + std::min(first_head + index / score_rows, softmax_.heads() - 1) * width_;
        const Vector row = span_.at(std::min(first_row + index % score_rows, last_row), channel);
        sums[index] = hn::MulAdd(load(query + channel), row, sums[index]);
      }
    }
    HWY_UNROLL(16)
    for (int index = 0; index < score_heads * score_rows; ++index) {
      softmax_.scores(first_head + index / score_rows)[first_row + index % score_rows] =
          sum_of_lanes(sums[index]) * op_.scale;
    }
  }

  const Mla& op_;
  int token_;
  std::ptrdiff_t width_;
  const float* queries_;
  MlaSoftmax<F32MlaSpan::most_rows> softmax_;
  F32MlaSpan span_;
};

inline void mla([[maybe_unused]] const Arithmetic& arithmetic, const Mla& op, int token, int first_head) {
#if HWY_TARGET == HWY_AVX3
  const TileKernel& kernel = arithmetic.for_type(op.cache.format.dtype);
  if (kernel.inputs == Operand::bf16) return Bf16Mla(kernel, op, token, first_head).run();
#endif
  F32Mla(op, token, first_head).run();
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
