#include "kernels/reference/mla_cache.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>

#include "kernels/reference/rms_norm.hpp"

namespace baton::kernels::reference {
namespace {

// The exponent of the least power of two that, as a divisor, brings these values within fp8's range.
int fp8_exponent(std::span<const float> values) {
  constexpr double largest_fp8 = 448;
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return static_cast<int>(std::clamp(std::ceil(std::log2(largest / largest_fp8)), -126.0, 127.0));
}

// One channel's softmax-weighted mean of a block's tokens so far.
struct RunningMean {
  double highest = -std::numeric_limits<double>::infinity();  // Of the gates. The sums are relative to it.
  double weights = 0;
  double sum = 0;

  void add(double gate, double value) {
    const double new_highest = std::max(highest, gate);
    const double decay = std::exp(highest - new_highest);
    const double weight = std::exp(gate - new_highest);
    *this = {new_highest, weights * decay + weight, sum * decay + weight * value};
  }
};

// A RunningMean's place in a sequence's state. Block 0 is the token's own, and block 1 the next.
class StoredMean {
 public:
  StoredMean(const Compress& op, int token, int block, int channel) {
    for (int row = 0; row < Compress::sum_rows; ++row) {
      std::byte* start = op.sums.at(op.places.state(token), block * Compress::sum_rows + row);
      cells_[row] = reinterpret_cast<float*>(start) + channel;
    }
  }

  RunningMean load() const { return {*cells_[0], *cells_[1], *cells_[2]}; }

  void store(const RunningMean& mean) const {
    *cells_[0] = static_cast<float>(mean.highest);
    *cells_[1] = static_cast<float>(mean.weights);
    *cells_[2] = static_cast<float>(mean.sum);
  }

 private:
  std::array<float*, Compress::sum_rows> cells_{};
};

}  // namespace

// RoPE takes each pair of channels as a complex number, and multiplies it by e^(i angle).
void rope_heads(const RopeHeads& op, int token) {
  const int pairs = op.rope_channels / 2;
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(token) * op.rope_channels;
  for (int column = 0; column < op.heads.width; column += op.head_width) {
    float* head = op.heads.row(token) + column;
    if (op.layer_norm_bias != nullptr) {
      const double mean = std::accumulate(head, head + op.norm.size, 0.0) / op.norm.size;
      for (float& value : std::span(head, op.norm.size)) value = static_cast<float>(value - mean);
    }
    const double scale = inverse_rms(head, op.norm.size, op.norm.size, op.norm.epsilon);
    for (int channel = 0; channel < op.norm.size; ++channel) {
      head[channel] = static_cast<float>(head[channel] * scale *
                                         (op.norm.weight != nullptr ? op.norm.weight[channel] : 1));
      if (op.layer_norm_bias != nullptr) head[channel] += op.layer_norm_bias[channel];
    }
    for (int pair = 0; pair < pairs; ++pair) {
      const int channel = op.channel_of(pair);
      const std::complex<double> turn(cosines[pair], cosines[pairs + pair]);
      const auto turned = std::complex<double>(head[channel], head[channel + op.pair_gap()]) *
                          (op.inverse ? std::conj(turn) : turn);
      head[channel] = static_cast<float>(turned.real());
      head[channel + op.pair_gap()] = static_cast<float>(turned.imag());
    }
  }
}

void compress(const Compress& op, int token) {
  if (!op.places[token].takes_part()) return;
  const int position = op.places[token].position;
  const int in_block = position % op.block_tokens;
  const auto add_column = [&](RunningMean& mean, int column) {
    const float gate = op.gates.row(token)[column] + op.gate_bias[in_block * op.gates.width + column];
    mean.add(gate, op.values.row(token)[column]);
  };
  for (int channel = 0; channel < op.output.width; ++channel) {
    const StoredMean stored_own(op, token, 0, channel);
    RunningMean own = in_block == 0 ? RunningMean() : stored_own.load();
    if (op.overlaps) {
      const StoredMean stored_next(op, token, 1, channel);
      if (in_block == 0 && position > 0) own = stored_next.load();
      RunningMean next = in_block == 0 ? RunningMean() : stored_next.load();
      add_column(next, channel);
      stored_next.store(next);
    }
    add_column(own, op.overlaps ? op.output.width + channel : channel);
    stored_own.store(own);
    if (in_block == op.block_tokens - 1)
      op.output.row(token)[channel] = static_cast<float>(own.sum / own.weights);
  }
}

void store_rows(const StoreRows& op, int token) {
  constexpr int e8m0_bias = 127;
  std::byte* stored = op.place_of(token);
  if (stored == nullptr) return;
  const RowFormat& format = op.cache.format;
  const std::span<const float> row(op.rows.row(token), format.width);
  int exponent = 0;
  for (int channel = 0; channel < format.width; ++channel) {
    if (channel >= format.narrow) {
      store_element(format.wide_dtype(), row[channel], stored + format.offset(channel));
      continue;
    }
    if (channel % RowFormat::scale_channels == 0) {
      exponent =
          fp8_exponent(row.subspan(channel, std::min(RowFormat::scale_channels, format.narrow - channel)));
      stored[format.scale_offset(channel)] = static_cast<std::byte>(exponent + e8m0_bias);
    }
    store_element(Dtype::fp8, std::ldexp(row[channel], -exponent), stored + format.offset(channel));
  }
}

void store_keys(const StoreKeys& op, int token) {
  const int tokens_so_far = op.places[token].position + 1;
  if (tokens_so_far % op.cache.block_tokens != 0) return;
  const int block = tokens_so_far / op.cache.block_tokens - 1;
  const int page = op.places.pages(token)[block / index_page_keys];
  const int slot = block % index_page_keys;
  const IndexKeys& cache = op.cache;
  const std::span<const float> key(op.keys.row(token), cache.width);
  const int exponent = cache.has_scales() ? fp8_exponent(key) : 0;
  if (cache.has_scales())
    store_element(Dtype::f32, std::ldexp(1.0F, exponent), cache.scales(page) + slot * sizeof(float));
  for (int channel = 0; channel < cache.width; ++channel) {
    store_element(cache.dtype, std::ldexp(key[channel], -exponent),
                  cache.block(page) + cache.matrix(page).offset(slot, channel));
  }
}

}  // namespace baton::kernels::reference
