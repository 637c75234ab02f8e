#include "kernels/reference/gqa.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/reference/rms_norm.hpp"

namespace baton::kernels::reference {
namespace {

void apply_rope(const RopeAndStore& op, int token, const Norm& norm, float* head) {
  const int half = op.rope_channels / 2;
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(token) * op.rope_channels;
  const float* sines = cosines + half;
  if (norm.weight != nullptr) rms_norm(norm, head, head);
  for (int index = 0; index < half; ++index) {
    const float low = head[index];
    const float high = head[half + index];
    head[index] = low * cosines[index] - high * sines[index];
    head[half + index] = high * cosines[index] + low * sines[index];
  }
}

void store_head(const RopeAndStore& op, int token, int head, const float* key, const float* value) {
  const PagedKv& cache = op.cache;
  const int slot = op.slots[token].index;
  std::byte* block = op.block_of(token, head);
  for (int channel = 0; channel < cache.head_width; ++channel) {
    store_element(cache.dtype, key[channel] / cache.key_scale(head),
                  block + cache.keys_in(block).offset(slot, channel));
    store_element(cache.dtype, value[channel] / cache.value_scale(head),
                  block + cache.matrix_bytes() + cache.values_in(block).offset(channel, slot));
  }
}

void attend(const Gqa& op, const QueryBlock& block, int token, int head) {
  const int width = op.cache.head_width;
  const int column = head * width;
  const int kv_head = (head + op.group_offset) / op.group_size;
  const float* query = op.queries.row(block.first_row + token) + column;
  const int end = block.first_position + token + 1;
  const int first = op.cache.window.first_visible(end - 1);
  const auto block_with = [&](int key) { return op.block_of(block, key / page_tokens, kv_head); };

  std::vector<double> weights;
  std::vector<float> row(width);
  for (int key = first; key < end; ++key) {
    op.cache.keys_in(block_with(key)).read_row(key % page_tokens, row);
    double dot = 0;
    for (int channel = 0; channel < width; ++channel) dot += double{row[channel]} * query[channel];
    weights.push_back(double{op.scale} * op.cache.key_scale(kv_head) * static_cast<float>(dot));
  }
  if (op.sinks != nullptr) weights.push_back(op.sinks[head]);
  const double highest = *std::max_element(weights.begin(), weights.end());
  for (double& weight : weights) weight = std::exp(weight - highest);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);

  std::vector<double> sums(width);
  for (int key = first; key < end; ++key) {
    const Matrix values = op.cache.values_in(block_with(key));
    for (int channel = 0; channel < width; ++channel)
      sums[channel] += weights[key - first] * values.at(channel, key % page_tokens);
  }
  for (int channel = 0; channel < width; ++channel) {
    op.output.row(block.first_row + token)[column + channel] =
        static_cast<float>(sums[channel] / total * op.cache.value_scale(kv_head));
  }
}

}  // namespace

void rope_and_store(const RopeAndStore& op, int token) {
  const int width = op.cache.head_width;
  for (int column = 0; column < op.queries.width; column += width)
    apply_rope(op, token, op.query_norm, op.queries.row(token) + column);
  for (int head = 0; head < op.cache.heads; ++head) {
    float* key = op.keys.row(token) + std::ptrdiff_t{head} * width;
    float* value = op.values.row(token) + std::ptrdiff_t{head} * width;
    apply_rope(op, token, op.key_norm, key);
    if (op.value_norm.weight != nullptr) rms_norm(op.value_norm, value, value);
    store_head(op, token, head, key, value);
  }
}

void gqa(const Gqa& op) {
  for (const QueryBlock& block : std::span(op.blocks, op.block_count)) {
    for (int token = 0; token < block.tokens; ++token) {
      for (int head = 0; head < op.queries.width / op.cache.head_width; ++head)
        attend(op, block, token, head);
    }
  }
}

}  // namespace baton::kernels::reference
