#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "kernels/cpu/scalar/scalar.hpp"

namespace baton::kernels::scalar {
namespace {

float largest_magnitude(const float* values, int count) {
  float largest = 0;
  for (int index = 0; index < count; ++index) largest = std::max(largest, std::abs(values[index]));
  return largest;
}

void normalize(const Norm& norm, float* head) {
  const float factor = norm_factor(head, padded(norm.size), norm.size, norm.epsilon);
  for (int channel = 0; channel < norm.size; ++channel) {
    head[channel] = head[channel] * factor * (norm.weight != nullptr ? norm.weight[channel] : 1);
  }
}

void layer_norm(const Norm& norm, const float* bias, float* head) {
  const float mean = std::accumulate(head, head + norm.size, 0.0F) / static_cast<float>(norm.size);
  for (int channel = 0; channel < norm.size; ++channel) head[channel] -= mean;
  normalize(norm, head);
  for (int channel = 0; channel < norm.size; ++channel) head[channel] += bias[channel];
}

void rotate(const RopeHeads& op, int token, float* head) {
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(token) * op.rope_channels;
  const float* sines = cosines + op.rope_channels / 2;
  for (int pair = 0; pair < op.rope_channels / 2; ++pair) {
    const float sine = op.inverse ? -sines[pair] : sines[pair];
    const int channel = op.channel_of(pair);
    const float first = head[channel];
    const float second = head[channel + op.pair_gap()];
    head[channel] = first * cosines[pair] - second * sine;
    head[channel + op.pair_gap()] = second * cosines[pair] + first * sine;
  }
}

// The running sums of one block's row: in the sequence's state, or for tentative tokens in a copy.
class RunningRow {
 public:
  RunningRow(const Compress& op, int token, int index)
      : op_(op),
        width_(op.output.width),
        highest_(row(token, index * Compress::sum_rows)),
        total_(row(token, index * Compress::sum_rows + 1)),
        sum_(row(token, index * Compress::sum_rows + 2)) {
    if (!op.places[token].is_tentative) return;
    float* copy = copy_.data();
    for (float** sums : {&highest_, &total_, &sum_}) {
      std::copy_n(*sums, width_, copy);
      *sums = std::exchange(copy, copy + width_);
    }
  }
  RunningRow(const RunningRow&) = delete;

  void clear() {
    std::fill_n(highest_, width_, -std::numeric_limits<float>::infinity());
    std::fill_n(total_, width_, 0.0F);
    std::fill_n(sum_, width_, 0.0F);
  }

  void copy(const RunningRow& other) {
    std::copy_n(other.highest_, width_, highest_);
    std::copy_n(other.total_, width_, total_);
    std::copy_n(other.sum_, width_, sum_);
  }

  void add(int token, int first_column) {
    const std::ptrdiff_t in_block = op_.places[token].position % op_.block_tokens;
    const float* bias = op_.gate_bias + in_block * op_.gates.width + first_column;
    const float* gates = op_.gates.row(token) + first_column;
    const float* values = op_.values.row(token) + first_column;
    for (int channel = 0; channel < width_; ++channel) {
      const float gate = gates[channel] + bias[channel];
      const bool is_highest = gate > highest_[channel];
      const float lesser = std::exp(-std::abs(gate - highest_[channel]));
      const float decay = is_highest ? lesser : 1;
      const float weight = is_highest ? 1 : lesser;
      total_[channel] = total_[channel] * decay + weight;
      sum_[channel] = sum_[channel] * decay + weight * values[channel];
      if (is_highest) highest_[channel] = gate;
    }
  }

  void write_mean(float* output) const {
    std::transform(sum_, sum_ + width_, total_, output, std::divides());
  }

 private:
  float* row(int token, int index) const {
    return reinterpret_cast<float*>(op_.sums.at(op_.places.state(token), index));
  }

  const Compress& op_;
  int width_;
  float* highest_;
  float* total_;
  float* sum_;
  std::array<float, std::size_t{Compress::sum_rows} * max_mla_width> copy_;
};

}  // namespace

// Keeps a separate sum for each lane, so that the compiler can vectorise the loop.
float norm_factor(const float* values, int width, int size, float epsilon) {
  std::array<float, panel_rows> squares{};
  for (int first = 0; first < width; first += panel_rows) {
    for (int lane = 0; lane < panel_rows; ++lane)
      squares[lane] += values[first + lane] * values[first + lane];
  }
  return 1 / std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0F) / static_cast<float>(size) +
                       epsilon);
}

void rope_heads(const RopeHeads& op, int token) {
  for (int column = 0; column < op.heads.width; column += op.head_width) {
    float* head = op.heads.row(token) + column;
    if (op.layer_norm_bias != nullptr) {
      layer_norm(op.norm, op.layer_norm_bias, head);
    } else if (op.norm.size > 0) {
      normalize(op.norm, head);
    }
    rotate(op, token, head);
  }
}

void store_rows(const StoreRows& op, int token) {
  std::byte* target = op.place_of(token);
  if (target == nullptr) return;
  const RowFormat& format = op.cache.format;
  const float* row = op.rows.row(token);
  for (int first = 0; first < format.narrow; first += RowFormat::scale_channels) {
    const int count = std::min(RowFormat::scale_channels, format.narrow - first);
    const std::uint8_t scale = fp8_scale_for(largest_magnitude(row + first, count));
    target[format.scale_offset(first)] = std::byte{scale};
    for (int channel = first; channel < first + count; ++channel) {
      target[channel] = std::byte{narrow_to_fp8(row[channel] / power_of_two(scale))};
    }
  }
  for (int channel = format.narrow; channel < format.width; ++channel) {
    store_element(format.wide_dtype(), row[channel], target + format.offset(channel));
  }
}

void store_keys(const StoreKeys& op, int token) {
  const int position = op.places[token].position;
  if ((position + 1) % op.cache.block_tokens != 0) return;
  const IndexKeys& cache = op.cache;
  const int page = op.places.pages(token)[position / op.cache.block_tokens / index_page_keys];
  const int slot = position / op.cache.block_tokens % index_page_keys;
  const float* key = op.keys.row(token);
  float scale = 1;
  if (cache.has_scales()) {
    scale = power_of_two(fp8_scale_for(largest_magnitude(key, cache.width)));
    store_element(Dtype::f32, scale, cache.scales(page) + slot * sizeof(float));
  }
  for (int channel = 0; channel < cache.width; ++channel) {
    store_element(cache.dtype, key[channel] / scale,
                  cache.block(page) + cache.matrix(page).offset(slot, channel));
  }
}

void compress(const Compress& op, int token) {
  const TokenPlace& place = op.places[token];
  if (!place.is_first()) return;
  RunningRow current(op, token, 0);
  std::optional<RunningRow> following;
  RunningRow& next = op.overlaps ? following.emplace(op, token, 1) : current;
  for (int position = place.position; position < place.end_position; ++position, ++token) {
    if (position % op.block_tokens == 0) {
      if (position == 0) next.clear();
      if (op.overlaps) current.copy(next);
      next.clear();
    }
    next.add(token, 0);
    if (op.overlaps) current.add(token, op.output.width);
    if ((position + 1) % op.block_tokens == 0) current.write_mean(op.output.row(token));
  }
}

}  // namespace baton::kernels::scalar
