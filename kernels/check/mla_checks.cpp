// Checks of MLA, its indexer and the kernels that fill their caches. Contexts are long enough for a GPU to
// split them, and their pages are out of order.
#include <fmt/core.h>

#include <cmath>

#include "kernels/check/kinds.hpp"
#include "kernels/check/samples.hpp"

namespace baton::kernels::check {
namespace {

constexpr int mla_period = 2;

bool has_compressor(const KernelScope& scope) {
  return scope.indexer.heads > 0 && scope.indexer.block_tokens > 1;
}

std::vector<float> check_mla_rope(Device& device, Dtype operands, int tokens, const KernelScope& scope) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const int width = padded(scope.mla_channels);
  const int first_rope_channel = scope.mla_channels - scope.mla_rope_channels;
  std::vector<float> heads = coarse_floats(random, std::size_t{mla_period} * 5 * width);
  const int normed = first_rope_channel / panel_rows * panel_rows;
  const RopeHeads op{arrays.table(heads, tokens, 5 * width, operands),
                     width,
                     {arrays.copy_of(coarse_floats(random, width)), normed, 1e-6F},
                     first_rope_channel,
                     scope.mla_rope_channels,
                     arrays
                         .table(coarse_floats(random, std::size_t{mla_period} * scope.mla_rope_channels),
                                tokens, scope.mla_rope_channels)
                         .data};
  device.rope_heads(op);
  return arrays.read(op.heads);
}

// Returns a token's key, which has a LayerNorm, and then its queries.
std::vector<float> check_indexer_rope(Device& device, Dtype operands, int tokens, const KernelScope& scope) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const int width = padded(scope.indexer.dim);
  const auto rows = [&](int columns, Dtype dtype) {
    return arrays.table(coarse_floats(random, std::size_t{mla_period} * columns), tokens, columns, dtype);
  };
  const RopeHeads queries{.heads = rows(5 * width, operands),
                          .head_width = width,
                          .rope_channels = scope.mla_rope_channels,
                          .cos_sin = rows(scope.mla_rope_channels, Dtype::f32).data,
                          .by_halves = scope.indexer.rope_by_halves};
  RopeHeads keys = queries;
  keys.heads = rows(width, Dtype::f32);
  keys.norm = {arrays.copy_of(coarse_floats(random, width)), width, 1e-6F};
  keys.layer_norm_bias = arrays.copy_of(coarse_floats(random, width));
  device.rope_heads(keys);
  device.rope_heads(queries);
  return side_by_side(arrays.read(keys.heads), arrays.read(queries.heads), tokens);
}

// One sequence that a single step fills: ten pages, and then one for its state.
struct SampleSequence {
  static constexpr int pages = 10;

  SampleSequence(DeviceArrays& arrays, std::size_t page_bytes, int tokens)
      : page_stride((page_bytes + 15) / 16 * 16),
        pool(arrays.copy_of(std::vector((pages + 1) * page_stride, std::byte{0xff}))),
        tables(arrays.copy_of(pages_backwards(pages + 1))),
        whole(places(arrays, 0, tokens)) {}

  Places places(DeviceArrays& arrays, int first, int end) const {
    std::vector<TokenPlace> all;
    for (int position = first; position < end; ++position) all.push_back({position, first, end, 0, pages});
    return {arrays.copy_of(all), tables};
  }

  // Decode tokens at these positions, each as a sequence of its own. All of them read this sequence's pages.
  Places decoding(DeviceArrays& arrays, const std::vector<int>& positions, int tokens) const {
    std::vector<TokenPlace> all;
    all.reserve(positions.size());
    for (const int position : positions) all.push_back({position, position, position + 1, 0, pages});
    return {arrays.repeated(all, tokens), tables};
  }

  PagedRows rows(std::size_t row_bytes) const {
    return {pool, page_stride, row_bytes, static_cast<int>(page_stride / row_bytes)};
  }

  std::size_t page_stride;
  std::byte* pool;
  const std::int32_t* tables;
  Places whole;
};

std::vector<float> check_mla(Device& device, Dtype operands, int tokens, const KernelScope& scope) {
  constexpr int context = 150;
  constexpr int window = 7;
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const RowFormat format = RowFormat::of(scope.kv, scope.mla_channels, scope.mla_rope_channels);
  const SampleSequence sequence(arrays, format.bytes() * context / SampleSequence::pages, context);
  const int width = std::min(scope.mla_heads, 35) * format.width;
  const auto random_rows = [&](int count, int period, int columns, Dtype dtype) {
    return arrays.table(coarse_floats(random, std::size_t{1} * period * columns), count, columns, dtype);
  };
  Mla op{.queries = random_rows(tokens, mla_period, width, operands),
         .cache = {.format = format,
                   .places = sequence.whole,
                   .block_tokens = 1,
                   .blocks = sequence.rows(format.bytes())},
         .scale = 8 / std::sqrt(static_cast<float>(format.width)),
         .output = arrays.blank_table(tokens, width, operands)};
  const Activations rows = random_rows(context, context, format.width, Dtype::f32);
  device.store_rows({rows, op.cache, StoreRows::Target::blocks});
  if (has_compressor(scope)) {
    op.cache.window = window;
    op.cache.ring = sequence.rows(format.bytes());
    op.cache.fresh = arrays.copy_of(std::vector<std::byte>(tokens * format.bytes()));
    device.store_rows({rows, op.cache, StoreRows::Target::ring});
    device.store_rows(
        {random_rows(tokens, mla_period, format.width, Dtype::f32), op.cache, StoreRows::Target::fresh});
    op.sinks = rows.data;
  }
  if (scope.indexer.heads > 0) {
    op.top_k = 130;
    std::vector<std::int32_t> picks(op.top_k);
    for (int pick = 0; pick < op.top_k; ++pick) picks[pick] = pick + pick / 8;
    op.picks = arrays.repeated(picks, picks.size() * tokens);
  }
  op.cache.places = sequence.decoding(arrays, {context - 1, 2}, tokens);
  device.mla(op);
  return arrays.read(op.output);
}

// Compresses one sequence, which arrives in steps of `step_tokens`.
std::vector<float> check_compressor(Device& device, int block_tokens, int step_tokens) {
  constexpr int width = 48;
  const int context = 3 * block_tokens + 2;
  const int halves = block_tokens == index_block_tokens ? 2 : 1;
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const SampleSequence sequence(arrays, sizeof(float) * width * 2 * Compress::sum_rows, 0);
  const auto rows = [&](int count, int columns) {
    return arrays.table(coarse_floats(random, std::size_t{1} * count * columns, 4), count, columns);
  };
  const Compress whole{rows(context, halves * width),
                       rows(context, halves * width),
                       rows(block_tokens, halves * width).data,
                       block_tokens,
                       halves == 2,
                       {},
                       sequence.rows(sizeof(float) * width),
                       rows(context, width)};
  for (int first = 0; first < context; first += step_tokens) {
    const int count = std::min(step_tokens, context - first);
    Compress step = whole;
    step.places = sequence.places(arrays, first, first + count);
    for (Activations* table : {&step.values, &step.gates, &step.output}) *table = table->range(first, count);
    device.compress(step);
  }
  return arrays.read(whole.output);
}

// The inputs are small whole numbers, so that every device computes the same scores, and many scores tie.
std::vector<float> check_indexer(Device& device, Dtype operands, int tokens, const KernelScope& scope) {
  constexpr int context = 603;
  constexpr int picks = 20;
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const auto whole_numbers = [&](int count, int period, int columns, Dtype dtype) {
    std::vector<float> values = coarse_floats(random, std::size_t{1} * period * columns);
    for (float& value : values) value = std::round(value);
    return arrays.table(values, count, columns, dtype);
  };
  IndexKeys cache{.dtype = scope.indexer.keys,
                  .width = padded(scope.indexer.dim),
                  .block_tokens = scope.indexer.block_tokens};
  const SampleSequence sequence(arrays, cache.key_bytes() * index_page_keys, context);
  cache.data = sequence.pool;
  cache.page_stride = sequence.page_stride;
  device.store_keys({whole_numbers(context, context, cache.width, Dtype::f32), cache, sequence.whole});
  const std::size_t count = std::size_t{picks} * tokens;
  const IndexerTopK op{whole_numbers(tokens, mla_period, scope.indexer.heads * cache.width, operands),
                       whole_numbers(tokens, mla_period, padded(scope.indexer.heads), Dtype::f32),
                       cache,
                       sequence.decoding(arrays, {context - 1, 90}, tokens),
                       800 / cache.block_tokens,
                       picks,
                       arrays.copy_of(std::vector<std::int32_t>(count))};
  device.indexer_top_k(op);
  const std::vector<std::int32_t> picked = arrays.read(op.picks, count);
  return {picked.begin(), picked.end()};
}

void add_compressor_checks(std::vector<KernelCheck>& checks) {
  for (const int block_tokens : {index_block_tokens, 128}) {
    // Here the batch size is used as the step size, so each batch compresses the same sequence in different
    // steps.
    checks.push_back({fmt::format("compressor of {} tokens", block_tokens),
                      sum_tolerance,
                      1,
                      {3},
                      [=](Device& device, Dtype, int tokens) {
                        std::vector<float> all;
                        for (const int step_tokens : {4 * block_tokens, block_tokens - 1, block_tokens + 1}) {
                          if (tokens-- <= 0) break;
                          std::ranges::copy(check_compressor(device, block_tokens, step_tokens),
                                            std::back_inserter(all));
                        }
                        return all;
                      }});
  }
}

}  // namespace

void add_mla_checks(const KernelScope& scope, std::vector<KernelCheck>& checks) {
  const auto add = [&](const std::string& name, double tolerance, std::vector<int> batches, auto run) {
    checks.push_back(
        {name, tolerance, mla_period, std::move(batches),
         [=](Device& device, Dtype operands, int tokens) { return run(device, operands, tokens, scope); }});
  };
  if (scope.mla_channels == 0) return;
  const IndexerScope& indexer = scope.indexer;
  const double rounded = sum_tolerance + step_of(scope.operands);
  add("MLA's norm and RoPE", rounded, {1, 3}, check_mla_rope);
  if (scope.mla_heads > 0) {
    add(fmt::format("{}MLA of {} KV with {} channels and {} heads", indexer.heads > 0 ? "sparse " : "",
                    name_of(scope.kv), scope.mla_channels, scope.mla_heads),
        attention_tolerance(scope.kv), {1, 3}, check_mla);
  }
  if (indexer.heads == 0) return;
  if (has_compressor(scope)) {
    add_compressor_checks(checks);
  } else {
    add(fmt::format("the indexer's LayerNorm and RoPE by {}",
                    indexer.rope_by_halves ? "halves" : "neighbours"),
        rounded, {1, 3}, check_indexer_rope);
  }
  add(fmt::format("indexer of {} heads with {} keys for {}", indexer.heads, name_of(indexer.keys),
                  has_compressor(scope) ? "blocks" : "tokens"),
      0, {1, 9}, check_indexer);
}

}  // namespace baton::kernels::check
