#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "kernels/cpu/scalar/scalar.hpp"

namespace baton::kernels::scalar {
namespace {

using HcStreams = std::array<float, max_hc_streams>;
using Square = std::array<HcStreams, max_hc_streams>;  // Zeros pad it.
using Panel = std::array<float, panel_rows>;

float sigmoid(float value) {
  return 1 / (1 + std::exp(-value));
}

void divide_rows(Square& square, float epsilon) {
  for (HcStreams& row : square) {
    const float sum = row[0] + row[1] + row[2] + row[3] + epsilon;
    for (float& value : row) value /= sum;
  }
}

void divide_columns(Square& square, float epsilon) {
  HcStreams sums{};
  for (const HcStreams& row : square) std::ranges::transform(sums, row, sums.begin(), std::plus());
  for (HcStreams& row : square) {
    for (int column = 0; column < max_hc_streams; ++column) row[column] /= sums[column] + epsilon;
  }
}

class Logits {
 public:
  Logits(const MergeHcStreams& op, int token)
      : op_(op),
        raw_(op.logits.row(token)),
        factor_(norm_factor(op.hc_streams.row(token), op.hc_streams.width, op.count * op.norm.size,
                            op.norm.epsilon)) {}

  float weight(int hc_stream) const { return sigmoid(at(0, hc_stream)) + op_.epsilon; }

  HcMix mix() const {
    HcMix mix{};
    for (int hc_stream = 0; hc_stream < op_.count; ++hc_stream) {
      mix.of_update[hc_stream] = 2 * sigmoid(at(1, hc_stream));
      mix.of_stream[hc_stream] = softmax(hc_stream);
    }
    for (int round = 0; round < op_.sinkhorn_iterations; ++round) {
      if (round > 0) divide_rows(mix.of_stream, op_.epsilon);
      divide_columns(mix.of_stream, op_.epsilon);
    }
    return mix;
  }

 private:
  float at(int part, int index) const {
    const int place = part * op_.count + index;
    return raw_[place] * factor_ * op_.scales[part] + op_.bias[place];
  }

  HcStreams softmax(int from) const {
    HcStreams row{};
    for (int to = 0; to < op_.count; ++to) row[to] = at(2, from * op_.count + to);
    const float highest = *std::max_element(row.begin(), row.begin() + op_.count);
    float total = 0;
    for (int to = 0; to < op_.count; ++to) total += row[to] = std::exp(row[to] - highest);
    for (int to = 0; to < op_.count; ++to) row[to] = row[to] / total + op_.epsilon;
    return row;
  }

  const MergeHcStreams& op_;
  const float* raw_;
  float factor_;
};

void add_scaled(Panel& sums, float weight, const float* values) {
  for (int lane = 0; lane < panel_rows; ++lane) sums[lane] += weight * values[lane];
}

}  // namespace

void merge_hc_streams(const MergeHcStreams& op, int token) {
  const Logits logits(op, token);
  if (op.mixes != nullptr) op.mixes[token] = logits.mix();
  HcStreams weights{};
  for (int hc_stream = 0; hc_stream < op.count; ++hc_stream) weights[hc_stream] = logits.weight(hc_stream);

  const std::ptrdiff_t width = op.output.width;
  float* output = op.output.row(token);
  for (int column = 0; column < width; column += panel_rows) {
    Panel sums{};
    for (int hc_stream = 0; hc_stream < op.count; ++hc_stream) {
      add_scaled(sums, weights[hc_stream], op.hc_streams.row(token) + hc_stream * width + column);
    }
    std::ranges::copy(sums, output + column);
  }
  if (op.norm.weight == nullptr) return;
  const float factor = norm_factor(output, op.output.width, op.norm.size, op.norm.epsilon);
  for (int column = 0; column < width; ++column)
    output[column] = output[column] * factor * op.norm.weight[column];
}

void update_hc_streams(const UpdateHcStreams& op, int token) {
  const HcMix& mix = op.mixes[token];
  const std::ptrdiff_t width = op.update.width;
  for (int column = 0; column < width; column += panel_rows) {
    float* hc_streams = op.hc_streams.row(token) + column;
    std::array<Panel, max_hc_streams> sums{};
    for (int to = 0; to < op.count; ++to) {
      add_scaled(sums[to], mix.of_update[to], op.update.row(token) + column);
      for (int from = 0; from < op.count; ++from)
        add_scaled(sums[to], mix.of_stream[from][to], hc_streams + from * width);
    }
    for (int to = 0; to < op.count; ++to) std::ranges::copy(sums[to], hc_streams + to * width);
  }
}

}  // namespace baton::kernels::scalar
