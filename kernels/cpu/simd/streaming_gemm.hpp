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
      multiply_panel(row / panel_rows);
      for (int token = 0; token < task_.tokens.count; ++token)
        std::copy_n(stack_[0][token].begin(), panel_rows, &sums[token][row]);
    }
    write_outputs(task_, 0, task_.tokens.count, sums.data());
  }

 private:
  // Enough to cover the latency of memory.
  static constexpr std::ptrdiff_t prefetch_distance = 8192;

  // The panel that is being read, and where its prefetches go.
  struct Panel {
    const std::byte* data;
    const std::byte* scales;
    const std::byte* next_scales;
    // From the column `turn` on, prefetches have passed `run_end`, and go on at `next_run`.
    int turn;
    const std::byte* run_end;
    const std::byte* next_run;
  };

  // A run is the whole strip, or one panel if other ranks' columns lie between the panels.
  Panel locate(int index) const {
    const int panels = strip_.rows / panel_rows;
    Panel panel{strip_.data + index * strip_.panel_stride, strip_.scales + index * strip_.scale_stride};
    const bool is_last = index + 1 == panels;
    panel.next_scales = is_last ? task_.upcoming.scales : panel.scales + strip_.scale_stride;
    panel.run_end = panel.data + panel_bytes_ * (has_gaps_ ? 1 : panels - index);
    panel.next_run = has_gaps_ && !is_last ? panel.data + strip_.panel_stride : task_.upcoming.data;
    panel.turn = static_cast<int>((panel.run_end - panel.data - distance_) / column_bytes_);
    return panel;
  }

  void multiply_panel(int index) {
    const Panel panel = locate(index);
    const std::span<const int> ends = SliceTree::slice_ends(task_.op);
    for (unsigned slice = 0; slice < ends.size(); ++slice) {
      const int first = slice == 0 ? 0 : ends[slice - 1];
      // Within a slice, segments have whole blocks.
      const int turn = std::clamp(first + divide_up(panel.turn - first, scale_columns) * scale_columns, first,
                                  ends[slice]);
      std::array<Segment, 2> segments;
      std::size_t count = 0;
      if (first < turn) describe(segments[count++], panel, first, turn);
      if (turn < ends[slice]) describe(segments[count++], panel, turn, ends[slice]);
      const int top = SliceTree::depth_of(slice);
      kernel_.multiply({strip_.dtype, task_.tokens.count, 1, inputs_, std::span(segments).first(count)},
                       stack_[top].data());
      for (int depth = top; depth > top - SliceTree::merges_after(slice); --depth)
        SliceTree::merge(stack_[depth - 1].data(), stack_[depth].data(), task_.tokens.count, panel_rows);
    }
  }

  HWY_INLINE void describe(Segment& segment, const Panel& panel, int first, int end) const {
    segment.panels.fill(panel.data + column_bytes_ * first);
    segment.first_input = first;
    segment.columns = end - first;
    const std::byte* ahead = segment.panels[0] + distance_;
    if (first < panel.turn) {
      segment.prefetch = {ahead, cache_line_bytes};
    } else {
      segment.prefetch = panel.next_run == nullptr
                             ? Prefetch{}
                             : Prefetch{panel.next_run + (ahead - panel.run_end), cache_line_bytes};
    }
    const std::size_t first_scale = block_scale_bytes_ * (first / scale_columns);
    segment.scales.fill(panel.scales + first_scale);
    if (panel.next_scales != nullptr)
      prefetch_bytes(panel.next_scales + first_scale, block_scale_bytes_ * (segment.columns / scale_columns));
  }

  const TileKernel& kernel_;
  const GemmTask& task_;
  const Matrix& strip_;
  std::ptrdiff_t column_bytes_ = static_cast<std::ptrdiff_t>(bytes_of(strip_.dtype, panel_rows));
  std::size_t block_scale_bytes_ = scale_bytes(strip_.dtype, scale_columns);
  std::ptrdiff_t panel_bytes_ = column_bytes_ * strip_.columns;
  bool has_gaps_ = std::cmp_not_equal(panel_bytes_, strip_.panel_stride);
  std::ptrdiff_t distance_ = has_gaps_ ? std::min(prefetch_distance, panel_bytes_) : prefetch_distance;
  std::array<const void*, streaming_tokens> inputs_;
  std::array<TileSums, SliceTree::most_depths> stack_;
};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
