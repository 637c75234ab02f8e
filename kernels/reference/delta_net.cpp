#include "kernels/reference/delta_net.hpp"

#include <cmath>
#include <vector>

#include "kernels/reference/rms_norm.hpp"

namespace baton::kernels::reference {
namespace {

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

void convolve_head(const ShortConv& op, int token, int part_index, int head) {
  const ShortConv::Part& part = op.parts[part_index];
  const int position = op.state.places[token].position;
  const int taps = op.state.shape.taps;
  const int channels = op.channels_of(part_index);
  std::vector<double> results(channels);
  double squares = 0;
  for (int channel = 0; channel < channels; ++channel) {
    const std::ptrdiff_t column = std::ptrdiff_t{head} * channels + channel;
    const float* weights = part.weights + column * taps;
    const auto input_at = [&](int at) {
      return op.state.last_input(token, head, op.first_channel_of(part_index) + channel, at);
    };
    const float input = part.input.row(token)[column];
    double sum = double{weights[taps - 1]} * input;
    for (int age = 1; age < taps && age <= position; ++age)
      sum += double{weights[taps - 1 - age]} * load_element(Dtype::f32, input_at(position - age));
    store_element(Dtype::f32, input, input_at(position));
    results[channel] = sum * sigmoid(sum);
    squares += results[channel] * results[channel];
  }
  const double factor = part.length != 0 ? part.length / std::sqrt(squares + ShortConv::length_epsilon) : 1;
  for (int channel = 0; channel < channels; ++channel)
    part.output.row(token)[head * channels + channel] = static_cast<float>(results[channel] * factor);
}

void update_head(const DeltaRule& op, int token, int head) {
  const DeltaShape& shape = op.state.shape;
  const int in_model = op.first_value_head + head;
  const double beta = sigmoid(op.strengths.row(token)[in_model]);
  const double step = softplus(double{op.steps.row(token)[in_model]} + op.step_biases[in_model]);
  const double alpha = std::exp(-std::exp(double{op.log_rates[in_model]}) * step);
  const bool is_first = op.state.places[token].position == 0;
  const int key_column = head / shape.group_size * shape.key_width;
  const float* query = op.queries.row(token) + key_column;
  const float* key = op.keys.row(token) + key_column;
  const int value_column = head * shape.value_width;

  std::vector<float> results(shape.value_width);
  std::vector<double> decayed(shape.key_width);
  for (int column = 0; column < shape.value_width; ++column) {
    float* panel = reinterpret_cast<float*>(op.state.panel(token, head, column / panel_rows * panel_rows));
    const auto cell = [&](int row) -> float& { return panel[row * panel_rows + column % panel_rows]; };
    double recalled = 0;
    for (int row = 0; row < shape.key_width; ++row) {
      decayed[row] = is_first ? 0 : alpha * cell(row);
      recalled += decayed[row] * key[row];
    }
    const double delta = beta * (op.values.row(token)[value_column + column] - recalled);
    double result = 0;
    for (int row = 0; row < shape.key_width; ++row) {
      cell(row) = static_cast<float>(decayed[row] + key[row] * delta);
      result += double{cell(row)} * query[row];
    }
    results[column] = static_cast<float>(result);
  }
  rms_norm(op.norm, results.data(), results.data());
  for (int column = 0; column < shape.value_width; ++column) {
    const double gate = op.gates.row(token)[value_column + column];
    op.output.row(token)[value_column + column] = static_cast<float>(results[column] * gate * sigmoid(gate));
  }
}

}  // namespace

void short_conv(const ShortConv& op, int token) {
  if (!op.state.places[token].takes_part()) return;
  for (int part = 0; part < std::ssize(op.parts); ++part) {
    for (int head = 0; head < op.state.key_heads; ++head) convolve_head(op, token, part, head);
  }
}

void delta_rule(const DeltaRule& op, int token) {
  if (!op.state.places[token].takes_part()) return;
  for (int head = 0; head < op.value_heads(); ++head) update_head(op, token, head);
}

}  // namespace baton::kernels::reference
