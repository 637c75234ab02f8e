// Latent rows, the compressor and the indexer on each device. Every page starts out full of NaN.
#include <algorithm>
#include <numeric>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

constexpr std::array cache_dtypes{Dtype::f32, Dtype::bf16, Dtype::fp8};

// A sequence's pages, and from the seventh on those of its state.
const std::vector<std::int32_t> page_table{7, 2, 9, 0, 4, 5, 8, 1, 6, 3};
constexpr int state_table = 6;

// One sequence in a pool of its own.
struct MlaSequence {
  MlaSequence(Device& device, std::size_t page_bytes)
      : arrays(device),
        page_stride((page_bytes + 15) / 16 * 16),
        pool(arrays.copy_of(std::vector(page_table.size() * page_stride, std::byte{0xff}))) {}

  Places places(int first, int end) {
    std::vector<TokenPlace> all;
    for (int position = first; position < end; ++position)
      all.push_back({position, first, end, 0, state_table});
    return {arrays.copy_of(all), arrays.copy_of(page_table)};
  }

  PagedRows rows(std::size_t row_bytes, int first_row = 0) const {
    return {pool, page_stride, row_bytes, static_cast<int>(page_stride / row_bytes), first_row};
  }

  DeviceArrays arrays;
  std::size_t page_stride;
  std::byte* pool;
};

TEST_CASE("heads are normed and get RoPE") {
  const Table heads(3, 2 * 96);
  const std::vector<float> constants = random_floats(std::size_t{3} * 72);
  for (const int variant : {0, 1, 2}) {
    check_against_reference(
        [&](Device& device) {
          DeviceArrays arrays(device);
          const float* weights = device.place(constants);
          const std::array norms{Norm{}, Norm{nullptr, 96, 1e-6F}, Norm{weights, 16, 1e-6F}};
          const RopeHeads op{arrays.copy_of(heads), 96, norms[variant], 18, 72, weights, variant == 0};
          device.rope_heads(op);
          return arrays.read(op.heads);
        },
        sum_tolerance);
  }
}

TEST_CASE("heads get a LayerNorm, and RoPE by halves or from an odd channel") {
  Table heads(3, 5 * 144);
  // The mean is far from 0, and the last 10 channels are padding.
  for (std::size_t index = 0; index < heads.values.size(); ++index)
    heads.values[index] = index % 144 < 134 ? heads.values[index] + 2 : 0;
  const std::vector<float> constants = random_floats(std::size_t{3} * 144);
  for (const bool by_halves : {false, true}) {
    for (const int norm_size : {0, 134}) {
      const auto run_on = [&](Device& device) {
        DeviceArrays arrays(device);
        const float* weights = arrays.copy_of(constants);
        const RopeHeads op{.heads = arrays.copy_of(heads),
                           .head_width = 144,
                           .norm = {weights, norm_size, 1e-6F},
                           .first_rope_channel = by_halves ? 0 : 3,
                           .rope_channels = 70,
                           .cos_sin = weights,
                           .by_halves = by_halves,
                           .layer_norm_bias = norm_size > 0 ? weights + 144 : nullptr};
        device.rope_heads(op);
        return arrays.read(op.heads);
      };
      check_against_reference(run_on, sum_tolerance);
    }
  }
}

TEST_CASE("blocks are compressed across steps that end anywhere") {
  constexpr int width = 48;
  for (const int block : {4, 128}) {
    const int halves = block == 4 ? 2 : 1;
    const Table values(260, halves * width);
    const Table gates(260, halves * width, 30);
    const std::vector<float> bias = random_floats(std::size_t{1} * block * gates.width);
    const Table before(260, width);
    check_against_reference(
        [&](Device& device) {
          MlaSequence sequence(device, sizeof(float) * width * 2);
          Compress op{sequence.arrays.copy_of(values),
                      sequence.arrays.copy_of(gates),
                      device.place(bias),
                      block,
                      block == 4,
                      {},
                      sequence.rows(sizeof(float) * width, 1),
                      sequence.arrays.copy_of(before)};
          int first = 0;
          for (const int end : {1, 4, 10, 127, 128, 129, 260}) {
            Compress step = op;
            step.places = sequence.places(first, end);
            for (Activations* table : {&step.values, &step.gates, &step.output})
              *table = table->range(first, end - first);
            device.compress(step);
            first = end;
          }
          return sequence.arrays.read(op.output);
        },
        sum_tolerance);
  }
}

struct AttentionShape {
  int channels;
  int heads;
  int window;
  int block_tokens;
  std::vector<std::int32_t> picks;
};

// Of the last two of 75 tokens, which come in three steps.
std::vector<float> attend(Device& device, Dtype dtype, const AttentionShape& shape, const Table& rows,
                          const Table& queries) {
  using Target = StoreRows::Target;
  const RowFormat format = RowFormat::of(dtype, shape.channels, 8);
  MlaSequence sequence(device, 14 * format.bytes());
  DeviceArrays& arrays = sequence.arrays;
  const Activations all_rows = arrays.copy_of(rows);
  Mla op{.queries = arrays.copy_of(queries),
         .cache = {format,
                   {},
                   shape.window,
                   arrays.copy_of(std::vector<std::byte>(75 * format.bytes())),
                   sequence.rows(format.bytes(), 5),
                   shape.block_tokens,
                   sequence.rows(format.bytes())},
         .picks = shape.picks.empty() ? nullptr : arrays.copy_of(shape.picks),
         .top_k = static_cast<int>(shape.picks.size()) / 2,
         .sinks = shape.window > 0 ? all_rows.data : nullptr,
         .scale = 0.1F,
         .output = arrays.copy_of(queries)};
  int first = 0;
  for (const int end : {66, 73, 75}) {
    op.cache.places = sequence.places(first, end);
    const Activations step = all_rows.range(first, end - first);
    device.store_rows({step, op.cache, Target::fresh});
    if (shape.block_tokens > 0) device.store_rows({step, op.cache, Target::blocks});
    if (end == 75) device.mla(op);
    if (shape.window > 0) device.store_rows({step, op.cache, Target::ring});
    first = end;
  }
  return arrays.read(op.output);
}

TEST_CASE("MLA over a window, blocks, picked blocks or both") {
  const std::array shapes{AttentionShape{576, 3, 0, 1}, AttentionShape{80, 35, 7, 0},
                          AttentionShape{160, 9, 33, 4}, AttentionShape{16, 1, 50, 4, {0, 7, 17, 2, 3, 16}},
                          AttentionShape{576, 2, 0, 1, {0, 41, 73, 1, 2, 66}}};
  for (const AttentionShape& shape : shapes) {
    const Table rows(75, shape.channels, 3);
    const Table queries(2, shape.heads * shape.channels);
    Table coarse_queries = queries;
    coarse_queries.coarsen();
    for (const Dtype dtype : cache_dtypes) {
      INFO(shape.channels, " channels of type ", static_cast<int>(dtype));
      check_against_reference([&](Device& device) { return attend(device, dtype, shape, rows, queries); },
                              sum_tolerance);
      // In bf16 each weight errs by half a step, and values are at most 3.
      const std::vector<float> expected = attend(reference_device(), dtype, shape, rows, coarse_queries);
      for_each_bf16_device([&](Device& device) {
        check_close(attend(device, dtype, shape, rows, coarse_queries), expected,
                    sum_tolerance + (dtype == Dtype::f32 ? 0 : step_of(Dtype::bf16)));
      });
    }
  }
}

TEST_CASE("fp8 rows keep their precision at any size") {
  for (const float size : {1e-4F, 1e4F}) {
    const Table rows(75, 160, size);
    const Table queries(2, 160, 0);
    const AttentionShape shape{160, 1, 0, 37};
    const auto relative = [&](Dtype dtype) {
      std::vector<float> values = attend(reference_device(), dtype, shape, rows, queries);
      for (float& value : values) value /= size;
      return values;
    };
    check_close(relative(Dtype::fp8), relative(Dtype::f32), step_of(Dtype::fp8) / 2);
  }
}

// Small whole numbers, so that every device has the same scores, and many are equal.
Table whole_numbers(int rows, int width, float bound) {
  Table table(rows, width, bound);
  for (float& value : table.values) value = std::round(value);
  return table;
}

TEST_CASE("the indexer picks the best keys, and of equals the earlier") {
  constexpr int picks = 20;
  constexpr int context = 1303;
  for (const auto& shape : {std::pair{2, 16}, {67, 32}}) {
    const int heads = shape.first;
    const Table keys = whole_numbers(context, shape.second, 1.4F);
    const Table queries = whole_numbers(3, heads * shape.second, 0.8F);
    const Table weights = whole_numbers(3, padded(heads), 2);
    for (const Dtype dtype : cache_dtypes) {
      const auto pick_on = [&](Device& device) {
        IndexKeys cache{.dtype = dtype, .width = keys.width};
        MlaSequence sequence(device, cache.key_bytes() * index_page_keys);
        DeviceArrays& arrays = sequence.arrays;
        cache.data = sequence.pool;
        cache.page_stride = sequence.page_stride;
        device.store_keys({arrays.copy_of(keys), cache, sequence.places(0, context)});
        std::vector<float> picked;
        for (const int first : {2, 82, context - 3}) {
          std::int32_t* list = arrays.copy_of(std::vector<std::int32_t>(std::size_t{3} * picks, -1));
          device.indexer_top_k({arrays.copy_of(queries), arrays.copy_of(weights), cache,
                                sequence.places(first, first + 3), 2000, picks, list});
          for (const std::int32_t key : arrays.read(list, std::size_t{3} * picks))
            picked.push_back(static_cast<float>(key));
        }
        return picked;
      };
      check_against_reference(pick_on, 0);
      for_each_bf16_device([&](Device& device) { CHECK(pick_on(device) == pick_on(reference_device())); });
    }
  }
}

TEST_CASE("with a key for every token, the indexer picks 2,048 of them or all") {
  constexpr int picks = 2048;
  constexpr int context = 2200;
  const Table keys = whole_numbers(67, 128, 1.4F);
  for (const auto& shape : {std::pair{32, Dtype::fp8}, {64, Dtype::bf16}}) {
    const Table queries = whole_numbers(2, shape.first * keys.width, 0.8F);
    const Table weights = whole_numbers(2, shape.first, 2);
    const auto pick_on = [&](Device& device) {
      DeviceArrays arrays(device);
      IndexKeys cache{.dtype = shape.second, .width = keys.width, .block_tokens = 1};
      std::vector<std::int32_t> pages(divide_up(context, index_page_keys));
      std::iota(pages.rbegin(), pages.rend(), 0);
      cache.page_stride = cache.key_bytes() * index_page_keys;
      cache.data = arrays.copy_of(std::vector(pages.size() * cache.page_stride, std::byte{0xff}));
      std::vector<TokenPlace> places(context);
      for (int position = 0; position < context; ++position) places[position] = {position, 0, context};
      device.store_keys({arrays.table(keys.values, context, keys.width),
                         cache,
                         {arrays.copy_of(places), arrays.copy_of(pages)}});
      const IndexerTopK op{
          arrays.copy_of(queries, device.operand_dtype(Dtype::bf16)),
          arrays.copy_of(weights),
          cache,
          {arrays.copy_of(std::vector{places[picks - 2], places.back()}), arrays.copy_of(pages)},
          context,
          picks,
          arrays.copy_of(std::vector<std::int32_t>(std::size_t{2} * picks, -1))};
      device.indexer_top_k(op);
      return arrays.read(op.picks, std::size_t{2} * picks);
    };
    const std::vector<std::int32_t> expected = pick_on(reference_device());
    CHECK(expected[picks - 2] == picks - 2);
    CHECK(expected[picks - 1] == -1);
    CHECK(expected.back() > context - 67);
    for_each_device([&](Device& device) { CHECK(pick_on(device) == expected); });
    for_each_bf16_device([&](Device& device) { CHECK(pick_on(device) == expected); });
  }
}

}  // namespace
}  // namespace baton::kernels::testing
