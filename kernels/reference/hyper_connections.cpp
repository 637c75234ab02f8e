#include "kernels/reference/hyper_connections.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/reference/rms_norm.hpp"

namespace baton::kernels::reference {
namespace {

double logistic(double value) {
  return 1 / (1 + std::exp(-value));
}

// With n streams: n logits for the merge, then n for the update, then n * n for the mixing matrix.
std::vector<double> hc_logits(const MergeHcStreams& op, int token) {
  const int streams = op.count;
  const double factor =
      inverse_rms(op.hc_streams.row(token), op.hc_streams.width, streams * op.norm.size, op.norm.epsilon);
  std::vector<double> logits(op.mixes != nullptr ? streams * (2 + streams) : streams);
  for (int index = 0; index < std::ssize(logits); ++index) {
    const int part = std::min(index / streams, 2);
    logits[index] = op.logits.row(token)[index] * factor * op.scales[part] + op.bias[index];
  }
  return logits;
}

// Divides each row of a square matrix by its sum plus epsilon, or with `by_column` each column.
void divide_by_sums(std::span<double> matrix, int size, bool by_column, double epsilon) {
  for (int line = 0; line < size; ++line) {
    const auto at = [&](int place) -> double& {
      return matrix[by_column ? place * size + line : line * size + place];
    };
    double sum = epsilon;
    for (int place = 0; place < size; ++place) sum += at(place);
    for (int place = 0; place < size; ++place) at(place) /= sum;
  }
}

// Turns logits into a matrix whose rows and columns each add up to about 1.
void sinkhorn(const MergeHcStreams& op, std::span<double> matrix) {
  for (std::size_t first = 0; first < matrix.size(); first += op.count) {
    const std::span<double> row = matrix.subspan(first, op.count);
    const double highest = *std::max_element(row.begin(), row.end());
    for (double& value : row) value = std::exp(value - highest);
  }
  divide_by_sums(matrix, op.count, false, 0);
  for (double& value : matrix) value += op.epsilon;
  for (int round = 0; round < op.sinkhorn_iterations; ++round) {
    if (round > 0) divide_by_sums(matrix, op.count, false, op.epsilon);
    divide_by_sums(matrix, op.count, true, op.epsilon);
  }
}

HcMix mix_of(const MergeHcStreams& op, std::span<double> logits) {
  const std::span<double> matrix = logits.subspan(std::size_t{2} * op.count);
  sinkhorn(op, matrix);
  HcMix mix{};
  for (int to = 0; to < op.count; ++to) {
    mix.of_update[to] = static_cast<float>(2 * logistic(logits[op.count + to]));
    for (int from = 0; from < op.count; ++from)
      mix.of_stream[from][to] = static_cast<float>(matrix[from * op.count + to]);
  }
  return mix;
}

}  // namespace

void merge_hc_streams(const MergeHcStreams& op, int token) {
  std::vector<double> logits = hc_logits(op, token);
  const int width = op.output.width;
  std::vector<double> merged(width);
  for (int stream = 0; stream < op.count; ++stream) {
    const double weight = logistic(logits[stream]) + op.epsilon;
    for (int column = 0; column < width; ++column)
      merged[column] += weight * op.hc_streams.row(token)[stream * width + column];
  }
  std::ranges::copy(merged, op.output.row(token));
  if (op.norm.weight != nullptr) rms_norm(op.norm, op.output.row(token), op.output.row(token));
  if (op.mixes != nullptr) op.mixes[token] = mix_of(op, logits);
}

void update_hc_streams(const UpdateHcStreams& op, int token) {
  const HcMix& mix = op.mixes[token];
  const int width = op.update.width;
  float* streams = op.hc_streams.row(token);
  const std::vector<double> before(streams, streams + static_cast<std::ptrdiff_t>(op.count) * width);
  for (int to = 0; to < op.count; ++to) {
    for (int column = 0; column < width; ++column) {
      double sum = double{mix.of_update[to]} * op.update.row(token)[column];
      for (int from = 0; from < op.count; ++from)
        sum += mix.of_stream[from][to] * before[from * width + column];
      streams[to * width + column] = static_cast<float>(sum);
    }
  }
}

}  // namespace baton::kernels::reference
