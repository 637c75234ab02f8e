// The CPU's paged GQA: attention for a block of tokens and all the query heads that share one KV head, in one
// pass over its pages.
//
// Keys are taken in spans at absolute positions. Each span has a softmax of its own, and the spans' results
// are merged in order, so it does not matter which thread works out a span. A key that a query cannot see
// gets a weight of exactly 0, which changes no bit, so a query's result does not depend on the other queries
// in its tile.

namespace baton::kernels::cpu::HWY_NAMESPACE {

inline constexpr int span_pages = span_keys / page_tokens;
inline constexpr int queries_per_pass = 16 * tile_tokens;

struct Query {
  const float* input;
  float* output;  // The weighted sum of values so far.
  int position;
  float highest = -infinity;  // The highest score so far, to which the weights are relative.
  float total = 0;            // The sum of the weights so far.
};

// The factors that rescale a query's sums so far, and the sums of one more span, to the same highest score.
struct Merge {
  float earlier = 0;
  float added = 0;

  static HWY_INLINE Merge into(Query& query, float highest, float total, float scale) {
    const float decay = hn::GetLane(exp(splat(-std::abs(query.highest - highest) * scale)));
    const Merge merge = highest > query.highest ? Merge{decay, 1} : Merge{1, decay};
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

class HeadAttention {
 public:
  HeadAttention(const Gqa& op, const QueryBlock& block, int kv_head)
      : cache_(op.cache),
        scale_(op.scale * op.cache.key_scale(kv_head)),
        pages_(op.pages + block.page_table),
        last_page_((block.first_position + block.tokens - 1) / page_tokens),
        kv_head_(kv_head) {}

  // The queries are in order of position.
  void add_span(std::span<Query> queries, int first_key) {
    for (std::size_t first = 0; first < queries.size(); first += tile_tokens) {
      add_to_tile(queries.subspan(first, std::min<std::size_t>(tile_tokens, queries.size() - first)),
                  first_key);
    }
  }

 private:
  // A key past the sequence's last page maps to that last page. Such keys are masked, or only prefetched.
  int page_of(int key) const { return pages_[std::min(key / page_tokens, last_page_)]; }

  void add_to_tile(std::span<Query> tile, int first_key) {
    const int keys = std::min(span_keys, tile.back().position + 1 - first_key);
    if (keys <= 0) return;
    for (int key = 0; key < keys; key += strip_rows) {
      score(tile, first_key + key, std::min(strip_rows, keys - key), scores_[key / strip_rows]);
    }
    for (int index = 0; index < std::ssize(tile); ++index) weigh(tile[index], index, first_key, keys);
    for (int channel = 0; channel < cache_.head_width; channel += strip_rows) {
      add_values(tile, first_key, keys, channel);
    }
  }

  void score(std::span<const Query> tile, int first_key, int keys, TileSums& scores) const {
    // Reading a page's keys prefetches its values.
    Segment segment{.first_input = 0,
                    .columns = cache_.head_width,
                    .prefetch_ahead = static_cast<std::ptrdiff_t>(cache_.matrix_bytes())};
    for (int panel = 0; panel < strip_panels; ++panel) {
      const int key = first_key + panel * panel_rows;
      const Matrix page = cache_.keys(page_of(key), kv_head_);
      segment.panels[panel] = page.data + page.offset(key % page_tokens, 0);
    }
    TileGemm gemm{
        cache_.dtype, static_cast<int>(tile.size()), divide_up(keys, panel_rows), {}, {&segment, 1}};
    for (int index = 0; index < gemm.tokens; ++index) gemm.inputs[index] = tile[index].input;
    multiply(gemm, scores);
  }

  // Turns a query's scores into weights. The mask also hides whatever a page holds in its unused slots.
  void weigh(Query& query, int index, int first_key, int keys) {
    const int visible = query.position + 1 - first_key;
    const int covered = padded(keys);
    float* weights = weights_[index].data();
    Vector highest_lanes = splat(std::numeric_limits<float>::lowest());  // Finite, even if it sees no key.
    for (int key = 0; key < covered; key += lanes) {
      Vector scores = load(&scores_[key / strip_rows][index][key % strip_rows]);
      if (key + lanes > visible) {
        scores = hn::IfThenElse(hn::FirstN(Floats(), std::max(0, visible - key)), scores, splat(-infinity));
      }
      store(scores, weights + key);
      highest_lanes = hn::Max(highest_lanes, scores);
    }
    const float highest = max_of_lanes(highest_lanes);
    const float total = exponentiate(std::span(weights, covered), highest, scale_, weights);
    merges_[index] = Merge::into(query, highest, total, scale_);
  }

  // Reads no value past `keys`: 0 times a stale NaN would not be 0.
  void add_values(std::span<const Query> tile, int first_key, int keys, int first_channel) const {
    std::array<Segment, span_pages> segments;
    const int pages = divide_up(keys, page_tokens);
    for (int page = 0; page < pages; ++page) {
      const int key = page * page_tokens;
      const Matrix values = cache_.values(page_of(first_key + key), kv_head_);
      // Reading a page's values prefetches the keys of the page that is one span later.
      const Matrix next_keys = cache_.keys(page_of(first_key + key + span_keys), kv_head_);
      segments[page] = {strip_at(values, first_channel, 0), key, std::min(page_tokens, keys - key),
                        next_keys.data - values.data};
    }
    TileGemm gemm{cache_.dtype,
                  static_cast<int>(tile.size()),
                  panels_in_strip(first_channel, cache_.head_width),
                  {},
                  std::span(segments).first(pages)};
    for (int index = 0; index < gemm.tokens; ++index) gemm.inputs[index] = weights_[index].data();
    alignas(cache_line_bytes) TileSums sums;
    multiply(gemm, sums);

    for (int index = 0; index < gemm.tokens; ++index) {
      merges_[index].add(sums[index].data(), gemm.panels * panel_rows, tile[index].output + first_channel);
    }
  }

  PagedKv cache_;
  float scale_;
  const std::int32_t* pages_;
  int last_page_;
  int kv_head_;
  // Working memory for the current tile and span.
  alignas(cache_line_bytes) std::array<TileSums, span_keys / strip_rows> scores_;
  alignas(cache_line_bytes) std::array<std::array<float, span_keys>, tile_tokens> weights_;
  std::array<Merge, tile_tokens> merges_;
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
    const int column = (first_head_ + index % heads_) * op_.cache.head_width;
    if (sums == nullptr) sums = op_.output.row(row) + column;
    std::fill_n(sums, op_.cache.head_width, 0.0F);
    return {
        .input = op_.queries.row(row) + column, .output = sums, .position = block_.first_position + token};
  }

 private:
  const Gqa& op_;
  const QueryBlock& block_;
  int first_head_;
  int heads_;
};

inline void gqa(const Gqa& op, const QueryBlock& block, int kv_head) {
  const BlockQueries queries(op, block, kv_head);
  HeadAttention head_attention(op, block, kv_head);
  std::array<Query, queries_per_pass> storage;
  for (int first = 0; first < queries.count(); first += queries_per_pass) {
    const std::span pass = std::span(storage).first(std::min(queries_per_pass, queries.count() - first));
    for (int index = 0; index < std::ssize(pass); ++index) pass[index] = queries.start(first + index);
    for (int key = 0; key <= pass.back().position; key += span_keys) head_attention.add_span(pass, key);
    for (const Query& query : pass)
      divide_by_total(query, op.cache.head_width, op.cache.value_scale(kv_head));
  }
}

inline void attend_to_spans(const Gqa& op, const QueryBlock& block, int kv_head, int first_span, int spans,
                            const SpanResults& results) {
  const BlockQueries queries(op, block, kv_head);
  HeadAttention head_attention(op, block, kv_head);
  std::array<Query, tile_tokens> storage;
  for (int span = first_span; span < first_span + spans; ++span) {
    for (int first = 0; first < queries.count(); first += tile_tokens) {
      const std::span tile = std::span(storage).first(std::min(tile_tokens, queries.count() - first));
      for (int index = 0; index < std::ssize(tile); ++index) {
        tile[index] = queries.start(first + index, results.of(span, first + index));
      }
      head_attention.add_span(tile, span * span_keys);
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
    for (int span = 0; span <= query.position / span_keys; ++span) {
      const float* result = results.of(span, head);
      Merge::into(query, result[width], result[width + 1], scale).add(result, width, query.output);
    }
    divide_by_total(query, width, op.cache.value_scale(kv_head));
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
