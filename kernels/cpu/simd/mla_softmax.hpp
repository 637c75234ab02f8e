// What the CPU's MLA kernels share: reading a cached row, and the online softmax of one token's heads.
//
// MLA takes the rows in spans, at fixed places in the token's list of rows.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// One vector of a cached row's channels.
HWY_INLINE Vector load_channels(const RowFormat& format, const std::byte* stored, int channel) {
  if (channel < format.narrow) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored);
    const auto bits = hn::PromoteTo(Halves(), hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), bytes + channel));
    const float scale = power_of_two(bytes[format.scale_offset(channel)]) * fp8_as_f16_unit;
    return fp8_as_f16(hn::ShiftLeft<8>(bits)) * splat(scale);
  }
  if (format.dtype == Dtype::f32) return load(reinterpret_cast<const float*>(stored) + channel);
  const auto* halves =
      reinterpret_cast<const std::uint16_t*>(stored + format.narrow) + (channel - format.narrow);
  const auto words = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), halves));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(words));
}

template <int SpanRows>
class MlaSoftmax {
 public:
  MlaSoftmax(const Mla& op, int token, int first_head)
      : width_(op.cache.format.width),
        heads_(std::min(mla_task_heads, op.heads() - first_head)),
        outputs_(op.output.row(token) + first_head * width_) {
    std::fill_n(outputs_, heads_ * width_, 0.0F);
    for (int head = 0; head < heads_; ++head) {
      highest_[head] = op.sinks != nullptr ? op.sinks[first_head + head] : -infinity;
      totals_[head] = op.sinks != nullptr ? 1 : 0;
    }
  }

  int heads() const { return heads_; }
  // Where the caller puts a head's scores for the span.
  float* scores(int head) { return weights_[head].data(); }

  // Takes the span's scores, and its rows as a packed matrix with one column for each.
  void add_span(const TileKernel& kernel, const Matrix& values, int rows) {
    for (int head = 0; head < heads_; ++head) weigh(kernel, head, rows);
    for (int channel = 0; channel < width_; channel += strip_rows) {
      for (int head = 0; head < heads_; head += kernel.tokens)
        add_values(kernel, values, head, channel, rows);
    }
  }

  void finish() const {
    for (int head = 0; head < heads_; ++head) {
      float* output = outputs_ + head * width_;
      for (int channel = 0; channel < width_; channel += lanes)
        store(load(output + channel) / splat(totals_[head]), output + channel);
    }
  }

 private:
  // Turns a head's scores into weights.
  void weigh(const TileKernel& kernel, int head, int rows) {
    auto& weights = weights_[head];
    std::fill(weights.begin() + rows, weights.end(), -infinity);
    Vector highest_lanes = splat(highest_[head]);
    for (int row = 0; row < SpanRows; row += lanes)
      highest_lanes = hn::Max(highest_lanes, load(&weights[row]));
    const float highest = max_of_lanes(highest_lanes);
    decays_[head] = hn::GetLane(exp(splat(std::exchange(highest_[head], highest) - highest)));
    totals_[head] = totals_[head] * decays_[head] + exponentiate(weights, highest, 1, weights.data());
    make_operand(kernel.inputs, Dtype::bf16, weights.data(), SpanRows, weights.data());
    inputs_[head] = weights.data();
  }

  void add_values(const TileKernel& kernel, const Matrix& values, int first_head, int first_channel,
                  int rows) {
    const Segment segment{strip_at(values, first_channel, 0), 0, rows};
    const TileGemm gemm{values.dtype,
                        std::min(kernel.tokens, heads_ - first_head),
                        panels_in_strip(first_channel, values.rows),
                        std::span(inputs_).subspan(first_head),
                        {&segment, 1}};
    TileSums sums;
    kernel.multiply(gemm, sums.data());
    for (int head = 0; head < gemm.tokens; ++head) {
      float* output = outputs_ + (first_head + head) * width_ + first_channel;
      const Vector decay = splat(decays_[first_head + head]);
      for (int channel = 0; channel < gemm.panels * panel_rows; channel += lanes)
        store(hn::MulAdd(load(output + channel), decay, load(&sums[head][channel])), output + channel);
    }
  }

  std::ptrdiff_t width_;
  int heads_;
  float* outputs_;
  alignas(cache_line_bytes) std::array<std::array<float, SpanRows>, mla_task_heads> weights_;
  std::array<const void*, mla_task_heads> inputs_;
  // Each head's highest score, to which its weights are relative.
  std::array<float, mla_task_heads> highest_;
  std::array<float, mla_task_heads> totals_;
  std::array<float, mla_task_heads> decays_;  // Rescales the earlier spans' weights to the new highest score.
};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
