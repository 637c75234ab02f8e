// Checks of GQA, MLA and the kernels that fill their caches. Contexts are long enough for a GPU to split
// them, and their pages are out of order.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "kernels/check/kinds.hpp"
#include "kernels/check/samples.hpp"

namespace baton::kernels::check {
namespace {

std::vector<std::int32_t> pages_backwards(int count) {
  std::vector<std::int32_t> pages(count);
  std::iota(pages.rbegin(), pages.rend(), 0);
  return pages;
}

// Tensor cores take each weight of the softmax in bf16, and values are at most 1.
double attention_tolerance(const KernelScope& scope) {
  return sum_tolerance + (scope.kv == Dtype::f32 ? 0 : step_of(Dtype::bf16));
}

constexpr int gqa_heads = 4;
constexpr int gqa_period = 3;

PagedKv gqa_cache(const KernelScope& scope) {
  PagedKv cache{.dtype = scope.kv, .heads = 1, .head_width = padded(scope.gqa_head_dim)};
  cache.page_stride = 2 * cache.matrix_bytes();
  return cache;
}

// Returns each token's queries, and then its key and value as the cache has them.
std::vector<float> check_kv_store(Device& device, int tokens, const KernelScope& scope) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  PagedKv cache = gqa_cache(scope);
  cache.data = arrays.copy_of(std::vector<std::byte>(cache.page_stride));
  const int width = cache.head_width;
  const auto rows = [&](int columns) {
    std::vector<float> values = coarse_floats(random, std::size_t{gqa_period} * columns);
    for (std::size_t index = 0; index < values.size(); ++index)
      values[index] *= static_cast<int>(index % width) < scope.gqa_head_dim ? 1 : 0;
    return arrays.table(values, tokens, columns);
  };
  std::vector<KvSlot> slots(tokens);
  for (int token = 0; token < tokens; ++token) slots[token].index = page_tokens - 1 - token;
  const Norm norm{arrays.copy_of(coarse_floats(random, width)), scope.gqa_head_dim, 1e-6F};
  const RopeAndStore op{rows(gqa_heads * width),
                        rows(width),
                        rows(width),
                        norm,
                        {},
                        scope.gqa_head_dim,
                        arrays.repeated(coarse_floats(random, std::size_t{gqa_period} * scope.gqa_head_dim),
                                        std::size_t{1} * tokens * scope.gqa_head_dim),
                        arrays.copy_of(slots),
                        cache};
  device.rope_and_store(op);
  std::vector<std::byte> page = arrays.read(cache.data, cache.page_stride);
  cache.data = page.data();
  std::vector<float> stored;
  for (const KvSlot slot : slots) {
    for (int channel = 0; channel < width; ++channel) {
      stored.insert(stored.end(),
                    {cache.keys(0, 0).at(slot.index, channel), cache.values(0, 0).at(channel, slot.index)});
    }
  }
  return side_by_side(arrays.read(op.queries), stored, tokens);
}

// The batch of this size runs as one prompt. The smaller batch runs its tokens as single decode tokens.
constexpr int gqa_prompt = 37;

std::vector<float> check_gqa(Device& device, Dtype operands, int tokens, const KernelScope& scope,
                             int first_position) {
  const int pages = divide_up(first_position + gqa_prompt, page_tokens);
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  PagedKv cache = gqa_cache(scope);
  cache.data =
      arrays.copy_of(RandomMatrix(random, scope.kv, 2 * pages * page_tokens, cache.head_width).storage);
  const int block_tokens = tokens < gqa_prompt ? 1 : device.query_block_tokens();
  std::vector<QueryBlock> blocks;
  for (int first = 0; first < tokens; first += block_tokens)
    blocks.push_back({first, std::min(block_tokens, tokens - first), first_position + first});
  const int width = gqa_heads * cache.head_width;
  const Gqa op{.queries = arrays.table(coarse_floats(random, std::size_t{gqa_prompt} * width), tokens, width),
               .cache = cache,
               .group_size = gqa_heads,
               .scale = 8 / std::sqrt(static_cast<float>(cache.head_width)),
               .blocks = arrays.copy_of(blocks),
               .block_count = static_cast<int>(blocks.size()),
               .pages = arrays.copy_of(pages_backwards(pages)),
               .output = arrays.blank_table(tokens, width, operands),
               .single_blocks = block_tokens == 1 ? tokens : 0};
  device.gqa(op);
  return arrays.read(op.output);
}

constexpr int mla_period = 2;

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
  if (scope.index_heads > 0) {
    op.cache.window = window;
    op.cache.ring = sequence.rows(format.bytes());
    op.cache.fresh = arrays.copy_of(std::vector<std::byte>(tokens * format.bytes()));
    device.store_rows({rows, op.cache, StoreRows::Target::ring});
    device.store_rows(
        {random_rows(tokens, mla_period, format.width, Dtype::f32), op.cache, StoreRows::Target::fresh});
    op.sinks = rows.data;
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
  IndexKeys cache{.dtype = scope.index_keys, .width = padded(scope.index_dim)};
  const SampleSequence sequence(arrays, cache.key_bytes() * index_page_keys, context);
  cache.data = sequence.pool;
  cache.page_stride = sequence.page_stride;
  device.store_keys({whole_numbers(context, context, cache.width, Dtype::f32), cache, sequence.whole});
  const std::size_t count = std::size_t{picks} * tokens;
  const IndexerTopK op{whole_numbers(tokens, mla_period, scope.index_heads * cache.width, operands),
                       whole_numbers(tokens, mla_period, padded(scope.index_heads), Dtype::f32),
                       cache,
                       sequence.decoding(arrays, {context - 1, 90}, tokens),
                       200,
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

void add_attention_checks(const KernelScope& scope, std::vector<KernelCheck>& checks) {
  const auto add = [&](const std::string& name, double tolerance, int period, std::vector<int> batches,
                       auto run) {
    checks.push_back(
        {name, tolerance, period, std::move(batches),
         [=](Device& device, Dtype operands, int tokens) { return run(device, operands, tokens, scope); }});
  };
  const std::string with_kv =
      fmt::format(" of {} KV with {} channels", name_of(scope.kv), scope.gqa_head_dim + scope.mla_channels);
  if (scope.gqa_head_dim > 0) {
    add("RoPE and the store" + with_kv, sum_tolerance + step_of(scope.kv), gqa_period, {1, 8},
        [](Device& device, Dtype, int tokens, const KernelScope& own) {
          return check_kv_store(device, tokens, own);
        });
    // A GPU splits a context after 128 keys for single tokens, and after 1,024 for a short prompt.
    for (const int cached : {125, 1021}) {
      add(fmt::format("GQA{} after {} tokens", with_kv, cached), attention_tolerance(scope), gqa_prompt,
          {5, gqa_prompt}, [=](Device& device, Dtype operands, int tokens, const KernelScope& own) {
            return check_gqa(device, operands, tokens, own, cached);
          });
    }
  }
  if (scope.mla_channels > 0) {
    add("MLA's norm and RoPE", sum_tolerance + step_of(scope.operands), mla_period, {1, 3}, check_mla_rope);
  }
  if (scope.mla_heads > 0)
    add(fmt::format("MLA{} and {} heads", with_kv, scope.mla_heads), attention_tolerance(scope), mla_period,
        {1, 3}, check_mla);
  if (scope.index_heads > 0) {
    add_compressor_checks(checks);
    add(fmt::format("indexer with {} keys", name_of(scope.index_keys)), 0, mla_period, {1, 9}, check_indexer);
  }
}

}  // namespace baton::kernels::check
