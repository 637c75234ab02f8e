// GQA over a sliding window, against attention over plain arrays that knows nothing of rings and blocks.
#include "tests/kernels/devices.hpp"
#include "tests/kernels/schedules.hpp"

namespace baton::kernels::testing {
namespace {

using check::WindowLayer;
using check::WindowShape;

void attend_plainly(const WindowLayer& layer, const WindowShape& shape, int sequence, int position, int head,
                    std::vector<float>& outputs) {
  const int width = padded(shape.head_dim);
  const int kv_column = (head + shape.group_offset) / shape.group_size * width;
  const std::span query = layer.queries.at(sequence, position).subspan(std::size_t{1} * head * width, width);
  double total = shape.has_sinks ? std::exp(layer.sinks[head]) : 0;
  std::vector<double> sums(width);
  for (int seen = std::max(0, position + 1 - shape.window); seen <= position; ++seen) {
    const float* key = &layer.keys.at(sequence, seen)[kv_column];
    const float* value = &layer.values.at(sequence, seen)[kv_column];
    // The inputs are exact in bf16.
    const auto stored = [&](float x) { return shape.kv == Dtype::fp8 ? widen_fp8(narrow_to_fp8(x)) : x; };
    double score = 0;
    for (int channel = 0; channel < width; ++channel) score += query[channel] * stored(key[channel]);
    const double weight = std::exp(layer.scale * score);
    total += weight;
    for (int channel = 0; channel < width; ++channel) sums[channel] += weight * stored(value[channel]);
  }
  for (const double sum : sums) outputs.push_back(static_cast<float>(sum / total));
}

std::vector<float> attend_plainly(const WindowShape& shape, const std::vector<Chunk>& sequences) {
  const WindowLayer layer(reference_device(), Dtype::f32, shape, 1);
  std::vector<float> outputs;
  for (const Chunk& chunk : sequences) {
    for (int index = 0; index < chunk.tokens * shape.query_heads; ++index) {
      attend_plainly(layer, shape, chunk.sequence, chunk.first_position + index / shape.query_heads,
                     index % shape.query_heads, outputs);
    }
  }
  return outputs;
}

std::vector<float> attend_in_chunks(Device& device, const WindowShape& shape,
                                    const std::vector<Chunk>& sequences, const std::vector<int>& sizes) {
  WindowLayer layer(device, Dtype::f32, shape, static_cast<int>(sequences.size()));
  for (const Chunk& chunk : sequences) {
    const int first = std::max(0, chunk.first_position - shape.window) / page_tokens * page_tokens;
    if (first < chunk.first_position)
      layer.store(std::array{Chunk{chunk.sequence, first, chunk.first_position - first}});
  }
  return run_in_chunks(layer, sequences, sizes);
}

// Each sequence runs in one step, and then again in chunks of these sizes.
void check_window(const WindowShape& shape, const std::vector<Chunk>& sequences,
                  const std::vector<int>& sizes) {
  INFO("head size ", shape.head_dim, ", window ", shape.window, ", ", check::name_of(shape.kv));
  const std::vector<float> expected = attend_plainly(shape, sequences);
  check_close(attend_in_chunks(reference_device(), shape, sequences, sizes), expected, sum_tolerance);
  const auto check_on = [&](Device& device) {
    const std::vector<float> whole = attend_in_chunks(device, shape, sequences, {INT32_MAX});
    // In bf16 each weight errs by half a step, and values are at most 1.
    const bool rounds =
        shape.kv != Dtype::f32 && (is_gpu(device) || device.rounds_inputs_to(Dtype::bf16) == Dtype::bf16);
    check_close(whole, expected, sum_tolerance + (rounds ? step_of(Dtype::bf16) / 2 : 0));
    check_close(attend_in_chunks(device, shape, sequences, sizes), whole, 0);
  };
  for_each_device(check_on);
  for_each_bf16_device(check_on);
}

TEST_CASE("windows of any size give the same bits in chunks that are shorter or longer than the window") {
  const std::vector<Chunk> sequences{{0, 0, 170}, {1, 0, 67}};
  const std::vector sizes{1, 30, 1, 1, 100, 2, 33};
  check_window({Dtype::f32, 6, 1, false, 1, 1}, sequences, sizes);
  check_window({Dtype::f32, 24, 45, true, 3, 2, 1}, sequences, sizes);
  check_window({Dtype::bf16, 64, 7, true, 3, 2, 1}, sequences, sizes);
  check_window({Dtype::fp8, 64, 32, false, 1, 1}, sequences, sizes);
  check_window({Dtype::bf16, 128, 33, false, 1, 1}, sequences, sizes);
  check_window({Dtype::bf16, 64, 128, true, 8, 8}, sequences, sizes);
}

TEST_CASE("a window at a far position gives the same bits to a prompt and to single tokens") {
  // The windows start at different places in a GPU's segment of 128 keys, and cross its runs of 1,024.
  const std::vector<Chunk> sequences{{0, 1'048'570, 9}, {1, 9'300, 5}, {2, 295, 9}, {3, 20'108, 3}};
  check_window({Dtype::bf16, 64, 300, true, 3, 3}, sequences, {1});
  check_window({Dtype::fp8, 256, 300, false, 2, 2}, sequences, {1});
  // A GPU splits a short prompt's context from 1,024 keys on.
  check_window({Dtype::bf16, 64, 1100, true, 2, 2}, {{0, 70'010, 12}}, {1, 1, 10});
}

TEST_CASE("windows over wide heads") {
  const std::vector<Chunk> sequences{{0, 0, 70}, {1, 120, 12}};
  check_window({Dtype::bf16, 256, 40, true, 3, 2, 1}, sequences, {1, 35, 2});
  check_window({Dtype::fp8, 512, 40, true, 1, 1}, sequences, {1, 35, 2});
}

}  // namespace
}  // namespace baton::kernels::testing
