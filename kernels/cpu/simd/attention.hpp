// Attention for a block of tokens and all the query heads that share one KV head, in one pass over its pages.
//
// Keys are taken in spans at absolute positions, with a running softmax. A key that a query cannot see gets a
// weight of exactly 0, which changes no bit, so a query's result does not depend on its companions.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// A span's keys and values stay in the first-level cache while every query of a pass reads them.
inline constexpr int span_keys = 2 * strip_rows;
inline constexpr int span_pages = span_keys / page_tokens;
inline constexpr int queries_per_pass = 16 * tile_tokens;

struct Query {
  const float* input;
  float* output;  // The weighted sum of values so far.
  int position;
  float highest;  // The highest score so far, to which the weights are relative.
  float total;    // The sum of the weights so far.
};

class HeadAttention {
 public:
  HeadAttention(const Attention& op, const QueryBlock& block, int kv_head)
      : cache_(op.cache),
        scale_(op.scale),
        pages_(op.pages + block.page_table),
        last_page_((block.first_position + block.tokens - 1) / page_tokens),
        kv_head_(kv_head) {}

  // The queries are in order of position.
  void run(std::span<Query> queries) {
    for (const Query& query : queries) std::fill_n(query.output, cache_.head_width, 0.0F);
    for (int first_key = 0; first_key <= queries.back().position; first_key += span_keys) {
      for (std::size_t first = 0; first < queries.size(); first += tile_tokens) {
        add_span(queries.subspan(first, std::min<std::size_t>(tile_tokens, queries.size() - first)),
                 first_key);
      }
    }
    for (const Query& query : queries) {
      for (int channel = 0; channel < cache_.head_width; channel += lanes) {
        store(load(query.output + channel) / splat(query.total), query.output + channel);
      }
    }
  }

 private:
  // Pages past the sequence's last stand for the last: they are masked, or only prefetched.
  int page_of(int key) const { return pages_[std::min(key / page_tokens, last_page_)]; }

  void add_span(std::span<Query> tile, int first_key) {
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
    Product product{
        cache_.dtype, static_cast<int>(tile.size()), divide_up(keys, panel_rows), {}, {&segment, 1}};
    for (int index = 0; index < product.tokens; ++index) product.inputs[index] = tile[index].input;
    multiply(product, scores);
  }

  // Turns a query's scores into weights. The mask also hides whatever a page holds in its unused slots.
  void weigh(Query& query, int index, int first_key, int keys) {
    const int visible = query.position + 1 - first_key;
    const int covered = padded(keys);
    float* weights = weights_[index].data();
    Vector highest_lanes = splat(query.highest);
    for (int key = 0; key < covered; key += lanes) {
      Vector scores = load(&scores_[key / strip_rows][index][key % strip_rows]);
      if (key + lanes > visible) {
        scores = hn::IfThenElse(hn::FirstN(Floats(), std::max(0, visible - key)), scores, splat(-infinity));
      }
      store(scores, weights + key);
      highest_lanes = hn::Max(highest_lanes, scores);
    }
    const float highest = max_of_lanes(highest_lanes);
    decays_[index] = hn::GetLane(exp(splat((query.highest - highest) * scale_)));
    query.highest = highest;
    query.total =
        query.total * decays_[index] + exponentiate(std::span(weights, covered), highest, scale_, weights);
  }

  // Reads no value past `keys`: 0 times a stale NaN would not be 0.
  void add_values(std::span<const Query> tile, int first_key, int keys, int first_channel) const {
    std::array<Segment, span_pages> segments;
    const int pages = divide_up(keys, page_tokens);
    for (int page = 0; page < pages; ++page) {
      const int key = page * page_tokens;
      const Matrix values = cache_.values(page_of(first_key + key), kv_head_);
      // Reading a page's values prefetches the keys of the page one span on.
      const Matrix next_keys = cache_.keys(page_of(first_key + key + span_keys), kv_head_);
      segments[page] = {strip_at(values, first_channel, 0), key, std::min(page_tokens, keys - key),
                        next_keys.data - values.data};
    }
    Product product{cache_.dtype,
                    static_cast<int>(tile.size()),
                    panels_in_strip(first_channel, cache_.head_width),
                    {},
                    std::span(segments).first(pages)};
    for (int index = 0; index < product.tokens; ++index) product.inputs[index] = weights_[index].data();
    alignas(cache_line_bytes) TileSums sums;
    multiply(product, sums);

    for (int index = 0; index < product.tokens; ++index) {
      float* output = tile[index].output + first_channel;
      for (int channel = 0; channel < product.panels * panel_rows; channel += lanes) {
        store(hn::MulAdd(load(output + channel), splat(decays_[index]), load(&sums[index][channel])),
              output + channel);
      }
    }
  }

  PagedKv cache_;
  float scale_;
  const std::int32_t* pages_;
  int last_page_;
  int kv_head_;
  // Of the tile and span in hand.
  alignas(cache_line_bytes) std::array<TileSums, span_keys / strip_rows> scores_;
  alignas(cache_line_bytes) std::array<std::array<float, span_keys>, tile_tokens> weights_;
  std::array<float, tile_tokens> decays_;  // What the new highest score does to the earlier spans' weights.
};

inline void attention(const Attention& op, const QueryBlock& block, int kv_head) {
  const int width = op.cache.head_width;
  const int group_start = kv_head * op.group_size - op.group_offset;
  const int first_head = std::max(0, group_start);
  const int heads = std::min(op.queries.width / width, group_start + op.group_size) - first_head;

  HeadAttention head_attention(op, block, kv_head);
  std::array<Query, queries_per_pass> queries;
  for (int first = 0; first < block.tokens * heads; first += queries_per_pass) {
    const int count = std::min(queries_per_pass, block.tokens * heads - first);
    for (int index = 0; index < count; ++index) {
      const int token = (first + index) / heads;
      const int column = (first_head + (first + index) % heads) * width;
      queries[index] = {.input = op.queries.row(block.first_row + token) + column,
                        .output = op.output.row(block.first_row + token) + column,
                        .position = block.first_position + token,
                        .highest = -infinity,
                        .total = 0};
    }
    head_attention.run(std::span(queries).first(count));
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
