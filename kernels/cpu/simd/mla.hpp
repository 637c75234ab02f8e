// The CPU's MLA for one token and many heads, and the indexer's scores. Each cached row is read once for all
// the heads.
//
// MLA takes the rows in spans, at fixed places in the token's list of rows, with an online softmax.

namespace baton::kernels::cpu::HWY_NAMESPACE {

static_assert(index_page_keys == strip_rows);

inline float score_keys(const IndexerTopK& op, int token, int page, float* scores) {
  const IndexKeys& cache = op.cache;
  const Segment segment{strip_at(cache.matrix(page), 0, 0), 0, cache.width, 0};
  const float* weights = op.weights.row(token);
  std::fill_n(scores, index_page_keys, 0.0F);
  alignas(cache_line_bytes) TileSums sums;
  for (int first = 0; first < op.heads(); first += tile_tokens) {
    TileGemm gemm{cache.dtype, std::min(tile_tokens, op.heads() - first), strip_panels, {}, {&segment, 1}};
    for (int head = 0; head < gemm.tokens; ++head) {
      gemm.inputs[head] = op.queries.row(token) + static_cast<std::ptrdiff_t>(first + head) * cache.width;
    }
    multiply(gemm, sums);
    for (int key = 0; key < index_page_keys; key += lanes) {
      Vector score = load(scores + key);
      for (int head = 0; head < gemm.tokens; ++head) {
        score = hn::MulAdd(splat(weights[first + head]), hn::Max(load(&sums[head][key]), splat(0)), score);
      }
      store(score, scores + key);
    }
  }
  Vector highest = splat(-infinity);
  for (int key = 0; key < index_page_keys; key += lanes) {
    Vector score = load(scores + key);
    if (cache.has_scales()) score *= load(reinterpret_cast<const float*>(cache.scales(page)) + key);
    store(score, scores + key);
    highest = hn::Max(highest, score);
  }
  return max_of_lanes(highest);
}

// A span's cached rows in f32, as a packed matrix with one column for each cached row.
class MlaSpan {
 public:
  static constexpr int most_rows = 32;

  void decode(const RowFormat& format, const std::byte* stored, int row) {
    for (int channel = 0; channel < format.narrow; channel += lanes) {
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored);
      const auto bits =
          hn::PromoteTo(Halves(), hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), bytes + channel));
      const float scale = power_of_two(bytes[format.scale_offset(channel)]) * fp8_as_f16_unit;
      store(fp8_as_f16(hn::ShiftLeft<8>(bits)) * splat(scale), &values_[index_of(row, channel)]);
    }
    const std::byte* wide = stored + format.narrow;
    for (int channel = format.narrow; channel < format.width; channel += lanes) {
      store(load_wide(format.wide_dtype(), wide, channel - format.narrow), &values_[index_of(row, channel)]);
    }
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

  static Vector load_wide(Dtype dtype, const std::byte* elements, int index) {
    if (dtype == Dtype::f32) return load(reinterpret_cast<const float*>(elements) + index);
    const auto* halves = reinterpret_cast<const std::uint16_t*>(elements) + index;
    const auto words = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), halves));
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(words));
  }

  alignas(cache_line_bytes) std::array<float, std::size_t{max_mla_width} / panel_rows * panel_floats> values_;
};

class TokenAttention {
 public:
  TokenAttention(const Mla& op, int token, int first_head)
      : op_(op),
        token_(token),
        width_(op.cache.format.width),
        heads_(std::min(mla_task_heads, op.heads() - first_head)),
        queries_(op.queries.row(token) + first_head * width_),
        outputs_(op.output.row(token) + first_head * width_) {
    for (int head = 0; head < heads_; ++head) {
      highest_[head] = op.sinks != nullptr ? op.sinks[first_head + head] : -infinity;
      totals_[head] = op.sinks != nullptr ? 1 : 0;
    }
  }

  void run() {
    std::fill_n(outputs_, heads_ * width_, 0.0F);
    const int rows = op_.rows_of(token_);
    for (int first = 0; first < rows; first += MlaSpan::most_rows) {
      add_span(first, std::min(MlaSpan::most_rows, rows - first));
    }
    for (int head = 0; head < heads_; ++head) {
      float* output = outputs_ + head * width_;
      for (int channel = 0; channel < width_; channel += lanes) {
        store(load(output + channel) / splat(totals_[head]), output + channel);
      }
    }
  }

 private:
  // These sizes fill the registers: a sum for each head and row, a vector of each row, and a vector of one
  // query.
  static constexpr int score_heads = 4;
  static constexpr int score_rows = HWY_TARGET == HWY_AVX2 ? 2 : 4;

  void add_span(int first, int rows) {
    for (int row = 0; row < rows; ++row) span_.decode(op_.cache.format, op_.row(token_, first + row), row);
    for (int row = 0; row < rows; row += score_rows) {
      for (int head = 0; head < heads_; head += score_heads) score(head, row, rows - 1);
    }
    for (int head = 0; head < heads_; ++head) weigh(head, rows);
    for (int channel = 0; channel < width_; channel += strip_rows) {
      for (int head = 0; head < heads_; head += tile_tokens) add_values(head, channel, rows);
    }
  }

  // A head or row past the end repeats the last head or row.
  void score(int first_head, int first_row, int last_row) {
    Vector sums[score_heads * score_rows];
    HWY_UNROLL(16)
    for (Vector& sum : sums) sum = splat(0);
    for (int channel = 0; channel < width_; channel += lanes) {
      HWY_UNROLL(16)
      for (int index = 0; index < score_heads * score_rows; ++index) {
        const float* query = queries_ + std::min(first_head + index / score_rows, heads_ - 1) * width_;
        const Vector row = span_.at(std::min(first_row + index % score_rows, last_row), channel);
        sums[index] = hn::MulAdd(load(query + channel), row, sums[index]);
      }
    }
    HWY_UNROLL(16)
    for (int index = 0; index < score_heads * score_rows; ++index) {
      weights_[first_head + index / score_rows][first_row + index % score_rows] =
          sum_of_lanes(sums[index]) * op_.scale;
    }
  }

  // Turns a head's scores into weights.
  void weigh(int head, int rows) {
    auto& weights = weights_[head];
    std::fill(weights.begin() + rows, weights.end(), -infinity);
    Vector highest_lanes = splat(highest_[head]);
    for (int row = 0; row < MlaSpan::most_rows; row += lanes)
      highest_lanes = hn::Max(highest_lanes, load(&weights[row]));
    const float highest = max_of_lanes(highest_lanes);
    decays_[head] = hn::GetLane(exp(splat(std::exchange(highest_[head], highest) - highest)));
    totals_[head] = totals_[head] * decays_[head] + exponentiate(weights, highest, 1, weights.data());
  }

  void add_values(int first_head, int first_channel, int rows) {
    const Matrix values = span_.matrix(op_.cache.format.width);
    const Segment segment{strip_at(values, first_channel, 0), 0, rows, 0};
    TileGemm gemm{Dtype::f32,
                  std::min(tile_tokens, heads_ - first_head),
                  panels_in_strip(first_channel, values.rows),
                  {},
                  {&segment, 1}};
    for (int head = 0; head < gemm.tokens; ++head) gemm.inputs[head] = weights_[first_head + head].data();
    alignas(cache_line_bytes) TileSums sums;
    multiply(gemm, sums);
    for (int head = 0; head < gemm.tokens; ++head) {
      float* output = outputs_ + (first_head + head) * width_ + first_channel;
      const Vector decay = splat(decays_[first_head + head]);
      for (int channel = 0; channel < gemm.panels * panel_rows; channel += lanes) {
        store(hn::MulAdd(load(output + channel), decay, load(&sums[head][channel])), output + channel);
      }
    }
  }

  const Mla& op_;
  int token_;
  std::ptrdiff_t width_;
  int heads_;
  const float* queries_;
  float* outputs_;
  MlaSpan span_;
  alignas(cache_line_bytes) std::array<std::array<float, MlaSpan::most_rows>, mla_task_heads> weights_;
  // Each head's highest score, to which its weights are relative.
  std::array<float, mla_task_heads> highest_;
  std::array<float, mla_task_heads> totals_;
  std::array<float, mla_task_heads> decays_;  // Rescales the earlier spans' weights to the new highest score.
};

inline void mla(const Mla& op, int token, int first_head) {
  TokenAttention(op, token, first_head).run();
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
