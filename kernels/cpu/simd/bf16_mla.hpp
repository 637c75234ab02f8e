// The CPU's MLA in bf16, for one token and many heads. Each span of cached rows is packed twice, as keys and
// as values, so that both of its GEMMs run on the tile loop. A row in fp8 is exact in bf16.

namespace baton::kernels::cpu::HWY_NAMESPACE {

class Bf16MlaSpan {
 public:
  static constexpr int most_rows = strip_rows;

  explicit Bf16MlaSpan(const RowFormat& format) : format_(format) {}

  // Packs up to 16 rows, as the keys' panel of this number.
  void pack(int panel, std::span<const std::byte* const> rows) {
    for (int channel = 0; channel < format_.width; channel += 2 * lanes) {
      Pairs block[panel_rows];
      HWY_UNROLL(16)
      for (std::size_t row = 0; row < panel_rows; ++row)
        block[row] = row < rows.size() ? load_pairs(rows[row], channel) : _mm512_setzero_si512();
      pack_values(block, panel * panel_rows, channel);
      transpose(block);
      std::byte* target = &keys_[panel * keys_stride + bytes_of(Dtype::bf16, channel) * panel_rows];
      HWY_UNROLL(16)
      for (std::size_t pair = 0; pair < panel_rows; ++pair)
        _mm512_store_si512(target + pair * cache_line_bytes, block[pair]);
    }
  }

  Matrix keys(int rows) const {
    return {keys_.data(), Dtype::bf16, padded(rows), format_.width, keys_stride};
  }
  Matrix values() const { return {values_.data(), Dtype::bf16, format_.width, most_rows, values_stride}; }

 private:
  // One cache line more than a panel needs, so that panels fall into different sets of the CPU's cache.
  static constexpr std::size_t keys_stride =
      bytes_of(Dtype::bf16, max_mla_width) * panel_rows + cache_line_bytes;
  static constexpr std::size_t values_stride =
      bytes_of(Dtype::bf16, most_rows) * panel_rows + cache_line_bytes;

  // Indices that take lanes from two vectors in turn, from lane `first` of each.
  template <class Lane>
  static HWY_INLINE Pairs alternating(int first) {
    const hn::Repartition<Lane, Floats> tag;
    const auto indices = hn::Iota(tag, 0);
    const auto second = hn::Set(tag, hn::MaxLanes(tag));
    return (hn::ShiftRight<1>(indices) + hn::Set(tag, first) + hn::OddEven(second, hn::Zero(tag))).raw;
  }

  // Four perfect shuffles transpose 16 by 16 words.
  static HWY_INLINE void transpose(Pairs (&block)[panel_rows]) {
    constexpr std::size_t half = panel_rows / 2;
    HWY_UNROLL(4)
    for (int round = 0; round < 4; ++round) {
      Pairs shuffled[panel_rows];
      HWY_UNROLL(16)
      for (std::size_t row = 0; row < panel_rows; ++row) {
        const Pairs indices = alternating<std::uint32_t>(row % 2 == 0 ? 0 : half);
        shuffled[row] = _mm512_permutex2var_epi32(block[row / 2], indices, block[half + row / 2]);
      }
      HWY_UNROLL(16)
      for (std::size_t row = 0; row < panel_rows; ++row) block[row] = shuffled[row];
    }
  }

  HWY_INLINE Pairs load_pairs(const std::byte* row, int channel) const {
    const bool is_whole = channel + 2 * lanes <= format_.width;
    if (is_whole && channel >= format_.narrow) return _mm512_loadu_si512(row + format_.offset(channel));
    return to_bf16(load_channels(format_, row, channel),
                   is_whole ? load_channels(format_, row, channel + lanes) : splat(0));
  }

  // The block has 32 channels, which are two panels of the values.
  HWY_INLINE void pack_values(const Pairs (&block)[panel_rows], int first_row, int channel) {
    HWY_UNROLL(2)
    for (int half = 0; half < 2; ++half) {
      std::byte* target = &values_[(channel / panel_rows + half) * values_stride +
                                   bytes_of(Dtype::bf16, first_row) * panel_rows];
      const Pairs indices = alternating<std::uint16_t>(half * panel_rows);
      HWY_UNROLL(8)
      for (std::size_t pair = 0; pair < panel_rows / 2; ++pair) {
        _mm512_store_si512(target + pair * cache_line_bytes,
                           _mm512_permutex2var_epi16(block[2 * pair], indices, block[2 * pair + 1]));
      }
    }
  }

  RowFormat format_;
  alignas(cache_line_bytes) std::array<std::byte, keys_stride * strip_panels> keys_;
  alignas(cache_line_bytes) std::array<std::byte, values_stride*(max_mla_width / panel_rows)> values_;
};

class Bf16Mla {
 public:
  Bf16Mla(const TileKernel& kernel, const Mla& op, int token, int first_head)
      : kernel_(kernel), op_(op), token_(token), softmax_(op, token, first_head), span_(op.cache.format) {
    const std::ptrdiff_t width = op.cache.format.width;
    round_to_bf16(op.queries.row(token) + first_head * width, softmax_.heads() * op.cache.format.width,
                  queries_.data());
    for (int head = 0; head < softmax_.heads(); ++head) inputs_[head] = &queries_[head * width];
  }

  void run() {
    const int rows = op_.rows_of(token_);
    for (int first = 0; first < rows; first += Bf16MlaSpan::most_rows)
      add_span(first, std::min(Bf16MlaSpan::most_rows, rows - first));
    softmax_.finish();
  }

 private:
  void add_span(int first, int rows) {
    std::array<const std::byte*, Bf16MlaSpan::most_rows> stored;
    for (int row = 0; row < rows; ++row) stored[row] = op_.row(token_, first + row);
    for (int row = 0; row < rows; row += panel_rows)
      span_.pack(row / panel_rows, std::span(stored).subspan(row, std::min(panel_rows, rows - row)));
    for (int head = 0; head < softmax_.heads(); head += kernel_.tokens) score(span_.keys(rows), head);
    softmax_.add_span(kernel_, span_.values(), rows);
  }

  void score(const Matrix& keys, int first_head) {
    const Segment segment{strip_at(keys, 0, 0), 0, keys.columns};
    const int heads = std::min(kernel_.tokens, softmax_.heads() - first_head);
    TileSums sums;
    kernel_.multiply(
        {Dtype::bf16, heads, keys.rows / panel_rows, std::span(inputs_).subspan(first_head), {&segment, 1}},
        sums.data());
    for (int head = 0; head < heads; ++head) {
      for (int row = 0; row < keys.rows; row += lanes)
        store(load(&sums[head][row]) * splat(op_.scale), softmax_.scores(first_head + head) + row);
    }
  }

  const TileKernel& kernel_;
  const Mla& op_;
  int token_;
  MlaSoftmax<Bf16MlaSpan::most_rows> softmax_;
  Bf16MlaSpan span_;
  alignas(cache_line_bytes) std::array<std::uint16_t, std::size_t{mla_task_heads} * max_mla_width> queries_;
  std::array<const void*, mla_task_heads> inputs_;
};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
