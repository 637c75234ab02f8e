// The CPU's GEMM. One call computes one strip of outputs for a run of tokens.
//
// The strip is taken in chunks of columns, and every tile of tokens multiplies a chunk while it is in
// cache. Sums go on from chunk to chunk, so chunks change no bit.

namespace baton::kernels::cpu::HWY_NAMESPACE {

class StripGemm {
 public:
  StripGemm(const TileKernel& kernel, const GemmTask& task)
      : kernel_(kernel),
        task_(task),
        strip_(task.strip),
        panels_(strip_.rows / panel_rows),
        tiles_(divide_up(task.tokens.count, kernel.tokens)),
        multiplied_(type_to_multiply()),
        ahead_(task.strip, task.upcoming) {
    for (int token = 0; token < task.tokens.count; ++token) inputs_[token] = task.input_row(token);
  }

  void run() {
    const int bytes = multiplied_ != strip_.dtype || kernel_.outruns_l2 ? l1_chunk_bytes : l2_chunk_bytes;
    const int chunk_columns =
        bytes / static_cast<int>(bytes_of(multiplied_, scale_columns) * panel_rows) * scale_columns;
    const std::span<const int> ends = SliceTree::slice_ends(task_.op);
    // A slice that fits a chunk is not cut, and a longer one is cut at whole blocks from its start.
    int column = 0;
    int chunk_start = 0;
    for (unsigned slice = 0; slice < ends.size(); ++slice) {
      const int first = column;
      do {
        const int end = std::min(column + chunk_columns, ends[slice]);
        if (end - chunk_start > chunk_columns)
          multiply_chunk(std::exchange(chunk_start, column), column, false);
        pieces_[piece_count_++] = {.segment = {.first_input = column, .columns = end - column},
                                   .continues = column > first,
                                   .depth = SliceTree::depth_of(slice),
                                   .merges = end == ends[slice] ? SliceTree::merges_after(slice) : 0};
        column = end;
      } while (column < ends[slice]);
    }
    multiply_chunk(chunk_start, column, true);
  }

 private:
  // Of each panel. Four small panels take half of a 48 KiB L1 cache, and leave the rest to inputs and sums.
  // Where the L2 cache keeps up, large chunks are a few percent faster, since their sums leave the registers
  // less often.
  static constexpr int l1_chunk_bytes = 6 << 10;
  static constexpr int l2_chunk_bytes = 20 << 10;

  // A slice's part of a chunk.
  struct Piece {
    Segment segment;
    bool continues;
    int depth;  // As in SliceTree.
    int merges;
  };

  // Several tiles share the cost of widening quantized weights. A lone tile widens them in its registers.
  Dtype type_to_multiply() const {
    if (kernel_.inputs == Operand::rotated_f32) return Dtype::f32;
    const bool widens_first = tiles_ > 1 || task_.tokens.count > most_widening_tokens(strip_.dtype);
    if (!widens_first || !is_scaled(strip_.dtype) || is_integer(strip_.dtype)) return strip_.dtype;
    return kernel_.inputs == Operand::bf16 ? Dtype::bf16 : Dtype::f32;
  }

  void multiply_chunk(int first_column, int end_column, bool is_last) {
    const std::span pieces = std::span(pieces_).first(std::exchange(piece_count_, 0));
    for (Piece& piece : pieces) locate(piece.segment, first_column);
    prefetch_scales(first_column, end_column - first_column);

    const std::size_t column_bytes = bytes_of(multiplied_, strip_.rows);
    const std::size_t column_progress = bytes_of(strip_.dtype, strip_.rows * 256) / tiles_;
    for (int first = 0; first < task_.tokens.count; first += kernel_.tokens) {
      const int count = std::min(kernel_.tokens, task_.tokens.count - first);
      // With only one chunk, no tile's sums need to be kept, and all tiles use the same few cache lines.
      const int slot = first_column == 0 && is_last ? 0 : first;
      for (auto& [segment, continues, top, merges] : pieces) {
        segment.prefetch =
            ahead_.take(column_bytes * segment.columns, column_progress * segment.columns / 256 + 1);
        kernel_.multiply(
            {multiplied_, count, panels_, std::span(inputs_).subspan(first), {&segment, 1}, continues},
            &stack_[top][slot]);
        for (int depth = top; depth > top - merges; --depth)
          SliceTree::merge(&stack_[depth - 1][slot], &stack_[depth][slot], count, strip_.rows);
      }
      if (is_last) write_outputs(task_, first, count, &stack_[0][slot]);
    }
  }

  void locate(Segment& segment, int chunk_start) {
    const int column = segment.first_input;
    segment.panels =
        strip_of(strip_.data + bytes_of(strip_.dtype, column) * panel_rows, strip_.panel_stride, panels_);
    segment.scales = strip_of(strip_.scales + strip_.record_offset(0, column), strip_.scale_stride, panels_);
    segment.groups = strip_.groups.from(column);
    if (multiplied_ != strip_.dtype) widen(segment, bytes_of(multiplied_, column - chunk_start) * panel_rows);
  }

  // Those of the same columns in the upcoming strip.
  void prefetch_scales(int first_column, int columns) const {
    const Matrix& upcoming = task_.upcoming;
    const std::size_t first = upcoming.record_offset(0, first_column);
    const std::size_t bytes = upcoming.groups.from(first_column).panel_bytes(upcoming.dtype, columns);
    for (int panel = 0; panel < upcoming.rows / panel_rows && first_column < upcoming.columns; ++panel)
      prefetch_bytes(upcoming.scales + panel * upcoming.scale_stride + first, bytes);
  }

  // An empty slice can lie at the very end of a chunk.
  void widen(Segment& segment, std::size_t offset) {
    for (int panel = 0; panel < panels_; ++panel)
      widen_one(segment, panel, widened_[panel].data() + offset / sizeof(float));
    segment.panels =
        strip_of(reinterpret_cast<const std::byte*>(widened_.data()) + offset, l1_chunk_bytes, panels_);
  }

  void widen_one(const Segment& segment, int panel, float* target) const {
    const std::byte* source = segment.panels[panel];
    const std::byte* scales = segment.scales[panel];
    if (strip_.dtype == Dtype::int8)
      return widen_to_f32<Dtype::int8>(source, scales, segment.columns, target);
    if (strip_.dtype == Dtype::int4)
      return widen_to_f32<Dtype::int4>(source, scales, segment.columns, target);
#if HWY_TARGET == HWY_AVX3
    if (multiplied_ == Dtype::bf16) {
      return widen_to_bf16({strip_.dtype, segment.groups}, source, scales, segment.columns,
                           reinterpret_cast<std::byte*>(target));
    }
#endif
    with_scaled_type(strip_.dtype, [&]<Dtype Type> {
      widen_scaled_panel<Type>(source, scales, segment.groups, segment.columns, target);
    });
  }

  const TileKernel& kernel_;
  const GemmTask& task_;
  const Matrix& strip_;
  int panels_;
  int tiles_;
  Dtype multiplied_;  // The type in which the tile loop gets the weights.
  WeightsAhead ahead_;
  std::array<Piece, max_slices> pieces_;
  std::size_t piece_count_ = 0;
  std::array<const void*, gemm_task_tokens> inputs_;
  std::array<std::array<StripSums, gemm_task_tokens>, SliceTree::most_depths> stack_;
  alignas(
      cache_line_bytes) std::array<std::array<float, l1_chunk_bytes / sizeof(float)>, strip_panels> widened_;
};

inline void gemm(const Arithmetic& arithmetic, const GemmTask& task) {
  const TileKernel& kernel = arithmetic.for_type(task.strip.dtype);
  if (streams_by_panel(task.strip.dtype, task.tokens.count) && kernel.inputs != Operand::rotated_f32)
    return StreamingGemm(kernel, task).run();
  StripGemm(kernel, task).run();
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
