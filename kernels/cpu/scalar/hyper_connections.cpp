#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "kernels/cpu/scalar/scalar.hpp"

namespace baton::kernels::plain {
namespace {

using Strands = std::array<float, max_strands>;
using Square = std::array<Strands, max_strands>;  // Zeros pad it.
using Panel = std::array<float, panel_rows>;

float sigmoid(float value) {
  return 1 / (1 + std::exp(-value));
}

void divide_rows(Square& square, float epsilon) {
  for (Strands& row : square) {
    const float sum = row[0] + row[1] + row[2] + row[3] + epsilon;
    for (float& value : row) value /= sum;
  }
}

void divide_columns(Square& square, float epsilon) {
  Strands sums{};
  for (const Strands& row : square) std::ranges::transform(sums, row, sums.begin(), std::plus());
  for (Strands& row : square) {
    for (int column = 0; column < max_strands; ++column) row[column] /= sums[column] + epsilon;
  }
}

class Logits {
 public:
  Logits(const MergeStrands& op, int token)
      : op_(op),
        raw_(op.logits.row(token)),
        factor_(
            norm_factor(op.strands.row(token), op.strands.width, op.count * op.norm.size, op.norm.epsilon)) {}

  float weight(int strand) const { return sigmoid(at(0, strand)) + op_.epsilon; }

  StrandMix mix() const {
    StrandMix mix{};
    for (int strand = 0; strand < op_.count; ++strand) {
      mix.of_update[strand] = 2 * sigmoid(at(1, strand));
      mix.of_strand[strand] = softmax(strand);
    }
    for (int round = 0; round < op_.rounds; ++round) {
      if (round > 0) divide_rows(mix.of_strand, op_.epsilon);
      divide_columns(mix.of_strand, op_.epsilon);
    }
    return mix;
  }

 private:
  float at(int part, int index) const {
    const int place = part * op_.count + index;
    return raw_[place] * factor_ * op_.scales[part] + op_.bias[place];
  }

  Strands softmax(int from) const {
    Strands row{};
    for (int to = 0; to < op_.count; ++to) row[to] = at(2, from * op_.count + to);
    const float highest = *std::max_element(row.begin(), row.begin() + op_.count);
    float total = 0;
    for (int to = 0; to < op_.count; ++to) total += row[to] = std::exp(row[to] - highest);
    for (int to = 0; to < op_.count; ++to) row[to] = row[to] / total + op_.epsilon;
    return row;
  }

  const MergeStrands& op_;
  const float* raw_;
  float factor_;
};

void add_scaled(Panel& sums, float weight, const float* values) {
  for (int lane = 0; lane < panel_rows; ++lane) sums[lane] += weight * values[lane];
}

}  // namespace

void merge_strands(const MergeStrands& op, int token) {
  const Logits logits(op, token);
  if (op.mixes != nullptr) op.mixes[token] = logits.mix();
  Strands weights{};
  for (int strand = 0; strand < op.count; ++strand) weights[strand] = logits.weight(strand);

  const std::ptrdiff_t width = op.output.width;
  float* output = op.output.row(token);
  for (int column = 0; column < width; column += panel_rows) {
    Panel sums{};
    for (int strand = 0; strand < op.count; ++strand) {
      add_scaled(sums, weights[strand], op.strands.row(token) + strand * width + column);
    }
    std::ranges::copy(sums, output + column);
  }
  const float factor = norm_factor(output, op.output.width, op.norm.size, op.norm.epsilon);
  for (int column = 0; column < width; ++column)
    output[column] = output[column] * factor * op.norm.weight[column];
}

void update_strands(const UpdateStrands& op, int token) {
  const StrandMix& mix = op.mixes[token];
  const std::ptrdiff_t width = op.update.width;
  for (int column = 0; column < width; column += panel_rows) {
    float* strands = op.strands.row(token) + column;
    std::array<Panel, max_strands> sums{};
    for (int to = 0; to < op.count; ++to) {
      add_scaled(sums[to], mix.of_update[to], op.update.row(token) + column);
      for (int from = 0; from < op.count; ++from)
        add_scaled(sums[to], mix.of_strand[from][to], strands + from * width);
    }
    for (int to = 0; to < op.count; ++to) std::ranges::copy(sums[to], strands + to * width);
  }
}

}  // namespace baton::kernels::plain
