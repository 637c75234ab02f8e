// The CPU's GEMM for a few tokens, which is bound by memory. It reads a strip one panel after another, as one
// stream in address order. The sums are those of StripGemm, bit for bit.

namespace baton::kernels::cpu::HWY_NAMESPACE {

class StreamingGemm {
 public:
  StreamingGemm(const TileKernel& kernel, const GemmTask& task)
      : kernel_(kernel), task_(task), strip_(task.strip) {
    for (int token = 0; token < task.tokens.count; ++token) inputs_[token] = task.input_row(token);
  }

  void run() {
    std::array<StripSums, streaming_tokens> sums;
    for (int row = 0; row < strip_.rows; row += panel_rows) {
      multiply_panel(strip_.data + row / panel_rows * strip_.panel_stride,
                     strip_.scales + row / panel_rows * strip_.scale_stride);
      for (int token = 0; token < task_.tokens.count; ++token)
        std::copy_n(stack_[0][token].begin(), panel_rows, &sums[token][row]);
    }
    write_outputs(task_, 0, task_.tokens.count, sums.data());
  }

 private:
  // Enough to cover the latency of memory.
  static constexpr std::size_t prefetch_distance = 4096;

  void multiply_panel(const std::byte* panel, const std::byte* scales) {
    const std::span<const int> ends = SliceTree::slice_ends(task_.op);
    for (unsigned slice = 0; slice < ends.size(); ++slice) {
      const int first = slice == 0 ? 0 : ends[slice - 1];
      const int turn = turn_within(first, ends[slice]);
      std::array<Segment, 2> segments;
      std::size_t count = 0;
      if (first < turn) describe(segments[count++], panel, scales, first, turn, distance_);
      if (turn < ends[slice]) describe(segments[count++], panel, scales, turn, ends[slice], distance_ + gap_);
      const int top = SliceTree::depth_of(slice);
      kernel_.multiply({strip_.dtype, task_.tokens.count, 1, inputs_, std::span(segments).first(count)},
                       stack_[top].data());
      for (int depth = top; depth > top - SliceTree::merges_after(slice); --depth)
        SliceTree::merge(stack_[depth - 1].data(), stack_[depth].data(), task_.tokens.count, panel_rows);
    }
  }

  // The column from which the prefetches skip the gap. Within a slice, segments have whole blocks.
  int turn_within(int first, int end) const {
    if (gap_ == 0) return end;
    const int turn = static_cast<int>((panel_bytes_ - distance_) / column_bytes_);
    return std::clamp(first + (turn - first) / scale_columns * scale_columns, first, end);
  }

  HWY_INLINE void describe(Segment& segment, const std::byte* panel, const std::byte* scales, int first,
                           int end, std::size_t distance) const {
    segment.panels.fill(panel + column_bytes_ * first);
    segment.first_input = first;
    segment.columns = end - first;
    segment.prefetch = {segment.panels[0] + distance, cache_line_bytes};
    segment.scales.fill(scales + block_scale_bytes_ * (first / scale_columns));
    prefetch_bytes(segment.scales[0] + strip_.scale_stride,
                   block_scale_bytes_ * (segment.columns / scale_columns));
  }

  const TileKernel& kernel_;
  const GemmTask& task_;
  const Matrix& strip_;
  std::size_t column_bytes_ = bytes_of(strip_.dtype, panel_rows);
  std::size_t block_scale_bytes_ = scale_bytes(strip_.dtype, scale_columns);
  std::size_t panel_bytes_ = column_bytes_ * strip_.columns;
  std::size_t gap_ = strip_.panel_stride - panel_bytes_;  // Other ranks' columns.
  std::size_t distance_ = gap_ == 0 ? prefetch_distance : std::min(prefetch_distance, panel_bytes_);
  std::array<const void*, streaming_tokens> inputs_;
  std::array<TileSums, SliceTree::most_depths> stack_;
};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
