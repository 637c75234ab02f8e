// Rotation, the store into pages and attention against their plain twins, with pages and tiles partly filled.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

struct HeadShape {
  int head_dim;
  int query_heads;
  int group_size;
  int group_offset;
  bool norm;
  float scale;  // A large one lets a few keys decide, and a small one makes every key count.
  bool has_sinks = false;
  // Wide heads are like Qwen3.5's and Gemma's: they rotate only some channels, and their values have a norm.
  bool is_wide() const { return head_dim > 128; }
};

// Some tokens of the sequence that attend together.
struct Run {
  int first_position;
  int tokens;
};

// One sequence, whose KV goes into pages that are out of order and start out as NaN.
class Sequence {
 public:
  Sequence(const HeadShape& shape, Dtype dtype, int tokens)
      : shape_(shape),
        tokens_(tokens),
        cache_{.dtype = dtype,
               .heads = divide_up(shape.query_heads + shape.group_offset, shape.group_size),
               .head_width = padded(shape.head_dim)},
        queries_(heads_table(shape.query_heads)),
        keys_(heads_table(cache_.heads)),
        values_(heads_table(cache_.heads)),
        pages_(divide_up(tokens, page_tokens)) {
    std::iota(pages_.begin(), pages_.end(), 0);
    std::shuffle(pages_.begin(), pages_.end(), std::mt19937(1));
    cache_.page_stride = cache_.matrix_bytes() * 2 * cache_.heads + 64;
    pool_.assign(cache_.page_stride * pages_.size(), std::byte{0xff});
  }

  // Returns the queries, then everything in the pool.
  std::vector<float> store(Device& device) {
    DeviceArrays arrays(device);
    std::vector<KvSlot> slots;
    for (int token = 0; token < tokens_; ++token)
      slots.push_back({pages_[token / page_tokens], token % page_tokens});
    const Norm norm{shape_.norm ? device.place(norm_weight_) : nullptr, shape_.head_dim, 1e-6F};
    const Activations queries = arrays.copy_of(queries_);
    place_cache(arrays);
    device.rope_and_store({queries, arrays.copy_of(keys_), arrays.copy_of(values_), norm, norm,
                           shape_.is_wide() ? 64 : shape_.head_dim, arrays.copy_of(cos_sin_),
                           arrays.copy_of(slots), cache_, shape_.is_wide() ? norm : Norm()});
    pool_ = arrays.read(cache_.data, pool_.size());
    queries_.values = arrays.read(queries);
    std::vector<float> results = queries_.values;
    for (std::size_t offset = 0; offset < pool_.size(); offset += element_bytes(cache_.dtype)) {
      const float value = load_element(cache_.dtype, &pool_[offset]);
      results.push_back(std::isnan(value) ? 12345 : value);
    }
    queries_.coarsen();
    return results;
  }

  // Runs of one token come first.
  std::vector<float> attend(Device& device, const std::vector<Run>& runs, Dtype weights) {
    std::vector<QueryBlock> blocks;
    int rows = 0;
    for (const Run& run : runs) {
      for (int first = 0; first < run.tokens; first += device.query_block_tokens()) {
        const int tokens = std::min(device.query_block_tokens(), run.tokens - first);
        blocks.push_back({rows + first, tokens, run.first_position + first});
      }
      rows += run.tokens;
    }
    DeviceArrays arrays(device);
    place_cache(arrays);
    const Activations output = arrays.copy_of(Table(rows, queries_.width), device.operand_dtype(weights));
    const auto singles = std::count_if(runs.begin(), runs.end(), [](Run run) { return run.tokens == 1; });
    device.gqa({arrays.copy_of(queries_), cache_, shape_.group_size, shape_.group_offset, shape_.scale,
                arrays.copy_of(blocks), static_cast<int>(blocks.size()), arrays.copy_of(pages_), output,
                static_cast<int>(singles), shape_.has_sinks ? arrays.copy_of(sinks_) : nullptr});
    return arrays.read(output);
  }

 private:
  // In fp8, keys and values have scales that differ from head to head.
  void place_cache(DeviceArrays& arrays) {
    cache_.data = arrays.copy_of(pool_);
    std::vector<float> scales;
    for (int index = 0; index < 2 * cache_.heads; ++index) scales.push_back(std::ldexp(1.0F, 1 - index % 5));
    if (cache_.dtype == Dtype::fp8) cache_.scales = arrays.copy_of(scales);
  }

  Table heads_table(int heads) const {
    Table table(tokens_, heads * cache_.head_width, 2);
    for (std::size_t index = 0; index < table.values.size(); ++index) {
      if (static_cast<int>(index % cache_.head_width) >= shape_.head_dim) table.values[index] = 0;
    }
    return table;
  }

  HeadShape shape_;
  int tokens_;
  PagedKv cache_;
  Table queries_;
  Table keys_;
  Table values_;
  std::vector<std::int32_t> pages_;
  std::vector<std::byte> pool_;
  std::vector<float> norm_weight_ = random_floats(cache_.head_width);
  std::vector<float> cos_sin_ = random_floats(std::size_t{1} * tokens_ * shape_.head_dim);
  std::vector<float> sinks_ = random_floats(shape_.has_sinks ? shape_.query_heads : 0, 10);
};

void check_attention(const HeadShape& shape, Dtype dtype, int tokens, const std::vector<Run>& runs) {
  INFO("head size ", shape.head_dim, ", groups of ", shape.group_size, ", type ", static_cast<int>(dtype));
  const Sequence fresh(shape, dtype, tokens);
  Sequence stored = fresh;
  const std::vector<float> expected_store = stored.store(reference_device());
  const std::vector<float> expected = stored.attend(reference_device(), runs, Dtype::f32);
  for_each_device([&](Device& device) {
    // After a norm or a fused multiply-add, a key may round to its neighbour.
    const bool is_exact = !shape.norm && !is_gpu(device);
    check_close(Sequence(fresh).store(device), expected_store, is_exact ? 0 : 2e-6 + step_of(dtype));
    // Tensor cores take each weight in bf16, so it errs by half a step. Values are at most 2.
    const double rounding = is_gpu(device) && dtype != Dtype::f32 ? step_of(Dtype::bf16) : 0;
    const Dtype weights = dtype == Dtype::bf16 ? Dtype::bf16 : Dtype::f32;
    check_close(stored.attend(device, runs, weights), expected, sum_tolerance + rounding);
  });
  if (dtype == Dtype::f32) return;
  for_each_bf16_device([&](Device& device) {
    check_close(stored.attend(device, runs, dtype), expected, sum_tolerance + step_of(Dtype::bf16));
  });
}

TEST_CASE("rotation, the store into pages, and attention") {
  const std::vector<Run> runs{{0, 1},  {31, 1}, {32, 1},  {256, 1}, {268, 1},
                              {0, 16}, {63, 2}, {123, 9}, {264, 5}};
  for (const HeadShape& shape :
       {HeadShape{6, 1, 1, 0, true, 0.7F}, HeadShape{64, 5, 3, 1, false, 0.7F},
        HeadShape{80, 8, 7, 0, true, 0.7F}, HeadShape{128, 2, 4, 3, false, 0.7F},
        HeadShape{128, 4, 4, 0, true, 0.05F}, HeadShape{50, 18, 18, 0, false, 0.05F}}) {
    for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::fp8}) check_attention(shape, dtype, 269, runs);
  }
}

TEST_CASE("attention with sinks, which count once however a context is split") {
  for (const Dtype dtype : {Dtype::f32, Dtype::fp8})
    check_attention({64, 5, 3, 1, false, 0.2F, true}, dtype, 269, {{0, 1}, {268, 1}, {0, 3}, {250, 9}});
}

TEST_CASE("attention with heads of 256 and 512 channels") {
  const std::vector<Run> runs{{0, 1}, {139, 1}, {22, 12}};
  for (const Dtype dtype : {Dtype::bf16, Dtype::fp8}) {
    check_attention({250, 7, 6, 0, true, 0.2F}, dtype, 140, runs);
    check_attention({512, 3, 4, 1, true, 0.1F, true}, dtype, 140, runs);
  }
}

TEST_CASE("with a cache of no heads, only the queries are normed and rotated") {
  const Table queries(3, 5 * 32);
  const std::vector<float> constants = random_floats(std::size_t{3} * 32);
  check_against_reference(
      [&](Device& device) {
        DeviceArrays arrays(device);
        const RopeAndStore op{.queries = arrays.copy_of(queries),
                              .query_norm = {arrays.copy_of(constants), 32, 1e-6F},
                              .rope_channels = 8,
                              .cos_sin = arrays.copy_of(constants),
                              .cache = {.head_width = 32}};
        device.rope_and_store(op);
        return arrays.read(op.queries);
      },
      sum_tolerance);
}

TEST_CASE("attention for a prompt of several tiles") {
  check_attention({64, 3, 3, 0, false, 0.1F}, Dtype::bf16, 200, {{17, 183}});
  check_attention({128, 2, 1, 0, false, 0.1F}, Dtype::fp8, 129, {{0, 129}});
}

TEST_CASE("attention for a few tokens after a long cached prefix") {
  check_attention({64, 4, 4, 0, false, 0.3F}, Dtype::bf16, 2200, {{2100, 1}, {2170, 30}, {1020, 9}, {3, 2}});
  check_attention({128, 2, 1, 0, false, 0.1F}, Dtype::fp8, 1160, {{1020, 140}});
}

TEST_CASE("attention for single tokens, with more pages than parts or more streams than scratch memory") {
  check_attention({64, 2, 2, 0, false, 0.3F}, Dtype::bf16, 2200, {{2199, 1}, {2047, 1}, {5, 1}});
  for (const int streams : {70, 130}) {
    std::vector<Run> runs;
    for (int stream = 0; stream < streams; ++stream) runs.push_back({stream, 1});
    check_attention({64, 4, 4, 0, false, 0.3F}, Dtype::bf16, streams, runs);
  }
}

}  // namespace
}  // namespace baton::kernels::testing
