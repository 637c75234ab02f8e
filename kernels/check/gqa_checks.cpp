// Checks of GQA and the kernels that fill its cache. Contexts are long enough for a GPU to split them, and
// their pages are out of order.
#include <fmt/core.h>

#include <cmath>

#include "kernels/check/kinds.hpp"
#include "kernels/check/sample_layers.hpp"

namespace baton::kernels::check {
namespace {

constexpr int gqa_period = 3;

// A GPU's block has 128 rows of 128 channels, or fewer rows of wider heads. With this many query heads, the
// sample prompt fills one block and starts another.
int sample_heads(const GqaScope& kind) {
  return std::clamp(512 / kind.head_dim, 1, 4);
}

PagedKv gqa_cache(Dtype kv, const GqaScope& kind) {
  PagedKv cache{.dtype = kv, .heads = 1, .head_width = padded(kind.head_dim)};
  cache.page_stride = 2 * cache.matrix_bytes();
  return cache;
}

// Returns each token's queries, and then its key and value as the cache has them.
std::vector<float> check_kv_store(Device& device, int tokens, Dtype kv, const GqaScope& kind) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  PagedKv cache = gqa_cache(kv, kind);
  cache.data = arrays.copy_of(std::vector<std::byte>(cache.page_stride));
  const int width = cache.head_width;
  const auto rows = [&](int columns) {
    std::vector<float> values = coarse_floats(random, std::size_t{gqa_period} * columns);
    for (std::size_t index = 0; index < values.size(); ++index)
      values[index] *= static_cast<int>(index % width) < kind.head_dim ? 1 : 0;
    return arrays.table(values, tokens, columns);
  };
  std::vector<KvSlot> slots(tokens);
  for (int token = 0; token < tokens; ++token) slots[token].index = page_tokens - 1 - token;
  const Norm norm{arrays.copy_of(coarse_floats(random, width)), kind.head_dim, 1e-6F};
  const RopeAndStore op{rows(sample_heads(kind) * width),
                        rows(width),
                        rows(width),
                        norm,
                        {},
                        kind.head_dim,
                        arrays.repeated(coarse_floats(random, std::size_t{gqa_period} * kind.head_dim),
                                        std::size_t{1} * tokens * kind.head_dim),
                        arrays.copy_of(slots),
                        cache,
                        kind.norms_values ? norm : Norm()};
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

std::vector<float> check_gqa(Device& device, Dtype operands, int tokens, Dtype kv, const GqaScope& kind,
                             int first_position) {
  const int pages = divide_up(first_position + gqa_prompt, page_tokens);
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  PagedKv cache = gqa_cache(kv, kind);
  cache.data = arrays.copy_of(RandomMatrix(random, kv, 2 * pages * page_tokens, cache.head_width).storage);
  const int block_tokens = tokens < gqa_prompt ? 1 : device.query_block_tokens();
  std::vector<QueryBlock> blocks;
  for (int first = 0; first < tokens; first += block_tokens)
    blocks.push_back({first, std::min(block_tokens, tokens - first), first_position + first});
  const int width = sample_heads(kind) * cache.head_width;
  const Gqa op{
      .queries = arrays.table(coarse_floats(random, std::size_t{gqa_prompt} * width), tokens, width),
      .cache = cache,
      .group_size = sample_heads(kind),
      .scale = 8 / std::sqrt(static_cast<float>(cache.head_width)),
      .blocks = arrays.copy_of(blocks),
      .block_count = static_cast<int>(blocks.size()),
      .pages = arrays.copy_of(pages_backwards(pages)),
      .output = arrays.blank_table(tokens, width, operands),
      .single_blocks = block_tokens == 1 ? tokens : 0,
      .sinks = kind.has_sinks ? arrays.copy_of(coarse_floats(random, sample_heads(kind), 8)) : nullptr};
  device.gqa(op);
  return arrays.read(op.output);
}

// The window is longer than a GPU's segment, and its first block is partly visible. The tokens before it
// arrive in one step that is longer than the ring.
std::vector<float> check_window(Device& device, Dtype operands, int tokens, Dtype kv, const GqaScope& kind) {
  constexpr int window = 140;
  constexpr Chunk earlier{0, 1000 * page_tokens, 7 * page_tokens - 3};
  const int heads = sample_heads(kind);
  WindowLayer layer(device, operands, {kv, kind.head_dim, window, kind.has_sinks, heads, heads}, 1);
  layer.store({&earlier, 1});
  std::vector<float> outputs;
  const int step_tokens = tokens < gqa_prompt ? 1 : tokens;
  for (int first = 0; first < tokens; first += step_tokens) {
    const Chunk chunk{0, earlier.first_position + earlier.tokens + first, step_tokens};
    std::ranges::copy(layer.step({&chunk, 1}), std::back_inserter(outputs));
  }
  return outputs;
}

void add_checks_of(Dtype kv, const GqaScope& kind, std::vector<KernelCheck>& checks) {
  const std::string of_kv = fmt::format("of {} KV with {} channels", name_of(kv), kind.head_dim);
  const std::string store =
      fmt::format("RoPE{} and the store {}", kind.norms_values ? ", the values' norm" : "", of_kv);
  // Two kinds of layer may have the same heads.
  if (std::ranges::count(checks, store, &KernelCheck::name) == 0)
    checks.push_back(
        {store, sum_tolerance + step_of(kv), gqa_period, {1, 8}, [=](Device& device, Dtype, int tokens) {
           return check_kv_store(device, tokens, kv, kind);
         }});
  const auto add = [&](const std::string& context, auto run) {
    checks.push_back({fmt::format("GQA {}{} {}", of_kv, kind.has_sinks ? " and sinks" : "", context),
                      attention_tolerance(kv),
                      gqa_prompt,
                      {5, gqa_prompt},
                      run});
  };
  if (kind.has_window) {
    return add("in a window", [=](Device& device, Dtype operands, int tokens) {
      return check_window(device, operands, tokens, kv, kind);
    });
  }
  // A GPU splits a context after 128 keys for single tokens, and after 1,024 for a short prompt.
  for (const int cached : {125, 1021}) {
    add(fmt::format("after {} tokens", cached), [=](Device& device, Dtype operands, int tokens) {
      return check_gqa(device, operands, tokens, kv, kind, cached);
    });
  }
}

}  // namespace

void add_gqa_checks(const KernelScope& scope, std::vector<KernelCheck>& checks) {
  for (const GqaScope& kind : scope.gqa) add_checks_of(scope.kv, kind, checks);
}

}  // namespace baton::kernels::check
