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

// One KV head's keys and values, from the first position that a query block sees to its last.
class VisibleKv {
 public:
  VisibleKv(const Gqa& op, const QueryBlock& block, int head)
      : first_(op.cache.window.first_visible(block.first_position)), width_(op.cache.head_width) {
    for (int position = first_; position < block.first_position + block.tokens; ++position) {
      const std::byte* stored = op.block_of(block, position / page_tokens, head);
      const Matrix keys = op.cache.keys_in(stored);
      const Matrix values = op.cache.values_in(stored);
      for (int channel = 0; channel < op.cache.head_width; ++channel) {
        keys_.push_back(keys.at(position % page_tokens, channel));
        values_.push_back(values.at(channel, position % page_tokens));
      }
    }
  }

  const float* key(int position) const { return &keys_[(position - first_) * width_]; }
  const float* value(int position) const { return &values_[(position - first_) * width_]; }

 private:
  int first_;
  std::size_t width_;
  std::vector<float> keys_;
  std::vector<float> values_;
};

int kv_head_of(const Gqa& op, int head) {
  return (head + op.group_offset) / op.group_size;
}

void attend(const Gqa& op, const QueryBlock& block, const VisibleKv& kv, int token, int head) {
  const int width = op.cache.head_width;
  const int column = head * width;
  const int kv_head = kv_head_of(op, head);
  const float* query = op.queries.row(block.first_row + token) + column;
  const int end = block.first_position + token + 1;
  const int first = op.cache.window.first_visible(end - 1);

  std::vector<double> weights;
  for (int position = first; position < end; ++position) {
    const float* key = kv.key(position);
    double dot = 0;
    for (int channel = 0; channel < width; ++channel) dot += double{key[channel]} * query[channel];
    weights.push_back(double{op.scale} * op.cache.key_scale(kv_head) * static_cast<float>(dot));
  }
  if (op.sinks != nullptr) weights.push_back(op.sinks[head]);
  const double highest = *std::max_element(weights.begin(), weights.end());
  for (double& weight : weights) weight = std::exp(weight - highest);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);

  std::vector<double> sums(width);
  for (int position = first; position < end; ++position) {
    const float* value = kv.value(position);
    for (int channel = 0; channel < width; ++channel)
      sums[channel] += weights[position - first] * value[channel];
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
    for (int kv_head = 0; kv_head < op.cache.heads; ++kv_head) {
      const VisibleKv kv(op, block, kv_head);
      for (int head = 0; head < op.queries.width / op.cache.head_width; ++head) {
        if (kv_head_of(op, head) != kv_head) continue;
        for (int token = 0; token < block.tokens; ++token) attend(op, block, kv, token, head);
      }
    }
  }
}

}  // namespace baton::kernels::reference
