// The CPU's paged GQA: attention for a block of tokens and all the query heads that share one KV head, in one
// pass over its pages.
//
// Keys are taken in spans at absolute positions. Each span has a softmax of its own, and the spans' results
// are merged in order, so it does not matter which thread works out a span. A key that a query cannot see
// gets a weight of exactly 0, which changes no bit, so a query's result does not depend on the other queries
// in its tile.

namespace baton::kernels::cpu::HWY_NAMESPACE {

inline constexpr int span_pages = span_keys / page_tokens;
inline constexpr int queries_per_pass = max_tile_tokens * tile_tokens;

struct Query {
  const void* input;  // In the form that the tile loop takes.
  float* output;      // The weighted sum of values so far.
  int position;
  float highest = -infinity;  // The highest score so far, to which the weights are relative.
  float total = 0;            // The sum of the weights so far.
  int head = 0;
};

// The factors that rescale a query's sums so far, and the sums of one more span, to the same highest score.
struct Merge {
  float earlier = 0;
  float added = 0;

  static HWY_INLINE Merge into(Query& query, float highest, float total, float scale) {
    // One factor is exp(0), which is exactly 1. That is faster than a branch, which would often be
    // mispredicted.
    const float difference = query.highest - highest;
    const Vector exponents =
        hn::Min(hn::OddEven(splat(-difference), splat(difference)), splat(0)) * splat(scale);
    const Vector factors = exp(exponents);
    const Merge merge{hn::GetLane(factors), hn::GetLane(hn::Reverse2(Floats(), factors))};
    query.highest = std::max(query.highest, highest);
    query.total = query.total * merge.earlier + total * merge.added;
    return merge;
  }

  HWY_INLINE void add(const float* sums, int channels, float* output) const {
    for (int channel = 0; channel < channels; channel += lanes) {
      store(hn::MulAdd(load(output + channel), splat(earlier), load(sums + channel) * splat(added)),
            output + channel);
    }
  }
};

HWY_INLINE void divide_by_total(const Query& query, int width, float value_scale = 1) {
  for (int channel = 0; channel < width; channel += lanes) {
    store(load(query.output + channel) / splat(query.total / value_scale), query.output + channel);
  }
}

// A sink counts as one more span, whose only key has no value.
HWY_INLINE void finish(const Gqa& op, int kv_head, Query& query) {
  float factor = op.cache.value_scale(kv_head);
  if (op.sinks != nullptr) {
    const float scale = op.scale * op.cache.key_scale(kv_head);
    factor *= Merge::into(query, op.sinks[query.head] / scale, 1, scale).earlier;
  }
  divide_by_total(query, op.cache.head_width, factor);
}

class HeadAttention {
 public:
  HeadAttention(const TileKernel& kernel, const Gqa& op, const QueryBlock& block, int kv_head)
      : kernel_(kernel),
        op_(op),
        block_(block),
        cache_(op.cache),
        scale_(op.scale * op.cache.key_scale(kv_head)),
        first_page_(op.cache.window.first_visible(block.first_position) / page_tokens),
        last_page_((block.first_position + block.tokens - 1) / page_tokens),
        kv_head_(kv_head) {}

  // Rounds a pass's queries, if the tile loop needs that. They stay valid until the next pass.
  void begin_pass(std::span<Query> queries) {
    if (kernel_.inputs == Operand::f32) return;
    std::uint16_t* rounded = rounded_queries_.data();
    for (Query& query : queries) {
      make_operand(kernel_.inputs, cache_.dtype, static_cast<const float*>(query.input), cache_.head_width,
                   rounded);
      query.input = std::exchange(rounded, rounded + cache_.head_width);
    }
  }

  // The queries are in order of position.
  void add_span(std::span<Query> queries, int first_key) {
    find_blocks(first_key);
    for (std::size_t first = 0; first < queries.size(); first += kernel_.tokens) {
      prefetches_ = first == 0;  // The later tiles would prefetch the same.
      add_to_tile(queries.subspan(first, std::min<std::size_t>(kernel_.tokens, queries.size() - first)),
                  first_key);
    }
  }

 private:
  // A page that no query of the block sees maps to the nearest that one does. Its keys are masked.
  void find_blocks(int first_key) {
    const int first = first_key / page_tokens;
    for (int page = 0; page < span_pages; ++page) {
      blocks_[page] = op_.block_of(block_, std::clamp(first + page, first_page_, last_page_), kv_head_);
      const int next = first + span_pages + page;
      next_blocks_[page] = next <= last_page_ ? op_.block_of(block_, next, kv_head_) : nullptr;
    }
  }

  // Reading a span prefetches the next. `page` counts from that span's first, and `offset` is in that page.
  Prefetch prefetch_from(int page, std::size_t offset) const {
    if (!prefetches_ || next_blocks_[page] == nullptr) return {};
    return {next_blocks_[page] + offset, cache_line_bytes};
  }

  void add_to_tile(std::span<Query> tile, int first_key) {
    const int keys = std::min(span_keys, tile.back().position + 1 - first_key);
    // The keys at the span's start that have left the window of every query.
    const int hidden = std::max(cache_.window.first_visible(tile.front().position) - first_key, 0);
    if (keys <= hidden) return;
    for (int key = hidden / strip_rows * strip_rows; key < keys; key += strip_rows) {
      score(tile, key, std::min(strip_rows, keys - key), scores_[key / strip_rows]);
    }
    for (int index = 0; index < std::ssize(tile); ++index)
      keys > strip_rows ? weigh<span_keys>(tile[index], index, first_key)
                        : weigh<strip_rows>(tile[index], index, first_key);
    for (int channel = 0; channel < cache_.head_width; channel += strip_rows) {
      add_values(tile, hidden / page_tokens, keys, channel);
    }
  }

  // `first_key` counts from the span's first.
  void score(std::span<const Query> tile, int first_key, int keys, TileSums& scores) const {
    // The keys of two pages are as large as one page's keys and values.
    Segment segment{
        .first_input = 0, .columns = cache_.head_width, .prefetch = prefetch_from(first_key / strip_rows, 0)};
    for (int panel = 0; panel < strip_panels; ++panel) {
      const int key = first_key + panel * panel_rows;
      const Matrix page = cache_.keys_in(blocks_[key / page_tokens]);
      segment.panels[panel] = page.data + key % page_tokens / panel_rows * page.panel_stride;
    }
    std::array<const void*, max_tile_tokens> inputs;
    std::ranges::transform(tile, inputs.begin(), &Query::input);
    kernel_.multiply(
        {cache_.dtype, static_cast<int>(tile.size()), divide_up(keys, panel_rows), inputs, {&segment, 1}},
        scores.data());
  }

  // Turns a query's scores into weights. The mask also hides whatever a page holds in its unused slots.
  template <int Keys>
  HWY_INLINE void weigh(Query& query, int index, int first_key) {
    const int visible = query.position + 1 - first_key;
    const int hidden = cache_.window.first_visible(query.position) - first_key;
    Vector scores[Keys / lanes];
    Vector highest_lanes = splat(std::numeric_limits<float>::lowest());  // Finite, even if it sees no key.
    HWY_UNROLL(32)
    for (int key = 0; key < Keys; key += lanes) {
      Vector& score = scores[key / lanes];
      score = load(&scores_[key / strip_rows][index][key % strip_rows]);
      if (visible < Keys || hidden > 0) {
        const auto keys = hn::Iota(Integers(), key);
        const auto is_visible =
            hn::AndNot(keys < hn::Set(Integers(), hidden), keys < hn::Set(Integers(), visible));
        score = hn::IfThenElse(hn::RebindMask(Floats(), is_visible), score, splat(-infinity));
      }
      highest_lanes = hn::Max(highest_lanes, score);
    }
    const float highest = max_of_lanes(highest_lanes);
    merges_[index] =
        Merge::into(query, highest, write_weights(scores, highest, weights_[index].data()), scale_);
  }

  // Writes the weights in the form that the tile loop takes, and returns their sum.
  template <int Vectors>
  HWY_INLINE float write_weights(const Vector (&scores)[Vectors], float highest, float* weights) const {
    Vector total = splat(0);
#if HWY_TARGET == HWY_AVX3
    if (kernel_.inputs == Operand::bf16) {
      const Vector scale = splat(scale_ * std::numbers::log2e_v<float>);
      HWY_UNROLL(4)
      for (int vector = 0; vector < Vectors; vector += 2, weights += lanes) {
        const Vector first = coarse_exp2((scores[vector] - splat(highest)) * scale);
        const Vector second = coarse_exp2((scores[vector + 1] - splat(highest)) * scale);
        _mm512_storeu_si512(weights, to_bf16(first, second));
        total += first + second;
      }
      return sum_of_lanes(total);
    }
#endif
    HWY_UNROLL(8)
    for (int vector = 0; vector < Vectors; ++vector, weights += lanes) {
      const Vector weight = exp((scores[vector] - splat(highest)) * splat(scale_));
      store(weight, weights);
      total += weight;
    }
    return sum_of_lanes(total);
  }

  // Reads no value before `first_page` or past `keys`: 0 times a stale NaN would not be 0.
  void add_values(std::span<const Query> tile, int first_page, int keys, int first_channel) const {
    std::array<Segment, span_pages> segments;
    const int pages = divide_up(keys, page_tokens);
    const int panels = panels_in_strip(first_channel, cache_.head_width);
    const std::size_t first_panel = bytes_of(cache_.dtype, page_tokens) * first_channel;
    for (int page = first_page; page < pages; ++page) {
      const int key = page * page_tokens;
      const Matrix values = cache_.values_in(blocks_[page]);
      // The scores have prefetched two pages. Each page of values prefetches half of one of the other two.
      const std::size_t offset = page % 2 * cache_.matrix_bytes() + first_panel;
      Segment& segment = segments[page];
      segment.panels = strip_of(values.data + first_panel, values.panel_stride, panels);
      segment.first_input = key;
      segment.columns = std::min(page_tokens, keys - key);
      segment.prefetch = prefetch_from(2 + page / 2, offset);
      segment.scales = {};
    }
    std::array<const void*, max_tile_tokens> inputs;
    const TileGemm gemm{cache_.dtype, static_cast<int>(tile.size()), panels, inputs,
                        std::span(segments).first(pages).subspan(first_page)};
    for (int index = 0; index < gemm.tokens; ++index) inputs[index] = weights_[index].data();
    TileSums sums;
    kernel_.multiply(gemm, sums.data());

    for (int index = 0; index < gemm.tokens; ++index) {
      merges_[index].add(sums[index].data(), gemm.panels * panel_rows, tile[index].output + first_channel);
    }
  }

  const TileKernel& kernel_;
  const Gqa& op_;
  const QueryBlock& block_;
  PagedKv cache_;
  float scale_;
  int first_page_;
  int last_page_;
  int kv_head_;
  // Working memory for the current tile and span.
  bool prefetches_ = false;
  std::array<const std::byte*, span_pages> blocks_;
  std::array<const std::byte*, span_pages> next_blocks_;  // Of the next span, or null past the last page.
  std::array<TileSums, span_keys / strip_rows> scores_;
  alignas(cache_line_bytes) std::array<std::array<float, span_keys>, max_tile_tokens> weights_;
  std::array<Merge, max_tile_tokens> merges_;
  alignas(cache_line_bytes)
      std::array<std::uint16_t, std::size_t{queries_per_pass} * max_head_dim> rounded_queries_;
};

// A block's queries for one KV head, by token and then by head.
class BlockQueries {
 public:
  BlockQueries(const Gqa& op, const QueryBlock& block, int kv_head) : op_(op), block_(block) {
    const int group_start = kv_head * op.group_size - op.group_offset;
    first_head_ = std::max(0, group_start);
    heads_ = std::min(op.queries.width / op.cache.head_width, group_start + op.group_size) - first_head_;
  }

  int count() const { return block_.tokens * heads_; }

  // Returns a query with cleared sums. The sums are kept in `sums` if that is given, and otherwise in the
  // operation's output.
  Query start(int index, float* sums = nullptr) const {
    const int token = index / heads_;
    const int row = block_.first_row + token;
    const int head = first_head_ + index % heads_;
    const int column = head * op_.cache.head_width;
    if (sums == nullptr) sums = op_.output.row(row) + column;
    std::fill_n(sums, op_.cache.head_width, 0.0F);
    return {.input = op_.queries.row(row) + column,
            .output = sums,
            .position = block_.first_position + token,
            .head = head};
  }

 private:
  const Gqa& op_;
  const QueryBlock& block_;
  int first_head_;
  int heads_;
};

inline void gqa(const Arithmetic& arithmetic, const Gqa& op, const QueryBlock& block, int kv_head) {
  const BlockQueries queries(op, block, kv_head);
  HeadAttention head_attention(arithmetic.for_type(op.cache.dtype), op, block, kv_head);
  std::array<Query, queries_per_pass> storage;
  for (int first = 0; first < queries.count(); first += queries_per_pass) {
    const std::span pass = std::span(storage).first(std::min(queries_per_pass, queries.count() - first));
    for (int index = 0; index < std::ssize(pass); ++index) pass[index] = queries.start(first + index);
    head_attention.begin_pass(pass);
    for (int key = SpanRange::of(op, block).first * span_keys; key <= pass.back().position; key += span_keys)
      head_attention.add_span(pass, key);
    for (Query& query : pass) finish(op, kv_head, query);
  }
}

inline void attend_to_spans(const Arithmetic& arithmetic, const Gqa& op, const QueryBlock& block, int kv_head,
                            int first_span, int spans, const SpanResults& results) {
  const BlockQueries queries(op, block, kv_head);
  HeadAttention head_attention(arithmetic.for_type(op.cache.dtype), op, block, kv_head);
  std::array<Query, max_tile_tokens> storage;
  for (int span = first_span; span < first_span + spans; ++span) {
    for (int first = 0; first < queries.count(); first += max_tile_tokens) {
      const std::span tile = std::span(storage).first(std::min(max_tile_tokens, queries.count() - first));
      for (int index = 0; index < std::ssize(tile); ++index) {
        tile[index] = queries.start(first + index, results.of(span, first + index));
      }
      head_attention.begin_pass(tile);
      head_attention.add_span(tile, (SpanRange::of(op, block).first + span) * span_keys);
      for (const Query& query : tile) {
        query.output[results.head_width] = query.highest;
        query.output[results.head_width + 1] = query.total;
      }
    }
  }
}

inline void merge_spans(const Gqa& op, const QueryBlock& block, int kv_head, const SpanResults& results) {
  const BlockQueries queries(op, block, kv_head);
  const int width = results.head_width;
  const float scale = op.scale * op.cache.key_scale(kv_head);
  for (int head = 0; head < queries.count(); ++head) {
    Query query = queries.start(head);
    for (int span = 0; span < SpanRange::of(op, block).count; ++span) {
      const float* result = results.of(span, head);
      Merge::into(query, result[width], result[width + 1], scale).add(result, width, query.output);
    }
    finish(op, kv_head, query);
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
