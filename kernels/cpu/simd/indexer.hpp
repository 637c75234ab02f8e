// The indexer's scores on a CPU, for one token and one page of keys.

namespace baton::kernels::cpu::HWY_NAMESPACE {

static_assert(index_page_keys == strip_rows);

class PageScorer {
 public:
  PageScorer(const TileKernel& kernel, const IndexerTopK& op, int page)
      : kernel_(kernel),
        op_(op),
        dtype_(op.cache.dtype),
        keys_{strip_at(op.cache.matrix(page), 0, 0), 0, op.cache.width} {
#if HWY_TARGET == HWY_AVX3
    // All the heads share the cost of widening the keys.
    if (kernel.inputs != Operand::bf16 || dtype_ == Dtype::bf16) return;
    for (int panel = 0; panel < strip_panels; ++panel) {
      std::byte* target = &widened_[bytes_of(Dtype::bf16, op.cache.width) * panel_rows * panel];
      widen_to_bf16(dtype_, std::exchange(keys_.panels[panel], target), nullptr, op.cache.width, target);
    }
    dtype_ = Dtype::bf16;
#endif
  }

  // Adds the terms of a tile of heads to the scores.
  void add_heads(int token, int first_head, int heads, float* scores) {
    const int width = op_.cache.width;
    std::array<const void*, max_tile_tokens> inputs;
    for (std::ptrdiff_t head = 0; head < heads; ++head) {
      const float* query = op_.queries.row(token) + (first_head + head) * width;
      inputs[head] = query;
      if (kernel_.inputs == Operand::f32) continue;
      make_operand(kernel_.inputs, dtype_, query, width, &rounded_queries_[head * width]);
      inputs[head] = &rounded_queries_[head * width];
    }
    TileSums sums;
    kernel_.multiply({dtype_, heads, strip_panels, inputs, {&keys_, 1}}, sums.data());

    const float* weights = op_.weights.row(token) + first_head;
    for (int key = 0; key < index_page_keys; key += lanes) {
      Vector score = load(scores + key);
      for (int head = 0; head < heads; ++head)
        score = hn::MulAdd(splat(weights[head]), hn::Max(load(&sums[head][key]), splat(0)), score);
      store(score, scores + key);
    }
  }

 private:
  const TileKernel& kernel_;
  const IndexerTopK& op_;
  Dtype dtype_;
  Segment keys_;
  alignas(cache_line_bytes)
      std::array<std::uint16_t, std::size_t{max_tile_tokens} * max_head_dim> rounded_queries_;
  alignas(
      cache_line_bytes) std::array<std::byte, bytes_of(Dtype::bf16, max_head_dim) * index_page_keys> widened_;
};

inline float score_keys(const Arithmetic& arithmetic, const IndexerTopK& op, int token, int page,
                        float* scores) {
  const IndexKeys& cache = op.cache;
  const TileKernel& kernel = arithmetic.for_type(cache.dtype);
  PageScorer scorer(kernel, op, page);
  std::fill_n(scores, index_page_keys, 0.0F);
  for (int first = 0; first < op.heads(); first += kernel.tokens)
    scorer.add_heads(token, first, std::min(kernel.tokens, op.heads() - first), scores);

  Vector highest = splat(-infinity);
  for (int key = 0; key < index_page_keys; key += lanes) {
    Vector score = load(scores + key);
    if (cache.has_scales()) score *= load(reinterpret_cast<const float*>(cache.scales(page)) + key);
    store(score, scores + key);
    highest = hn::Max(highest, score);
  }
  return max_of_lanes(highest);
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
