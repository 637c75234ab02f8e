// The operations of a gated delta net, the linear attention of Qwen3.5. The rules of kernels/ops/ops.hpp
// hold.
//
// Both keep a state for each sequence, in f32, and update it token by token. So a step may end anywhere, and
// the chunking changes no bit. At position 0 the state counts as zeros, whatever its pages hold.
#pragma once

#include "kernels/ops/ops.hpp"
#include "kernels/ops/places.hpp"

namespace baton::kernels {

inline constexpr int max_conv_taps = 8;
inline constexpr int max_delta_head_dim = 256;

// The state of one key head and its value heads. A row is [key_width][panel_rows] floats. The first rows are
// panels of the value heads' matrices. The others hold the convolution's last inputs, as
// [panel of channels][position modulo (taps - 1)][panel_rows].
struct DeltaShape {
  int key_width = 0;  // Padded, as `value_width` is.
  int value_width = 0;
  int group_size = 0;  // The value heads that share a key head.
  int taps = 0;        // At least 2.

  constexpr int channels() const { return 2 * key_width + group_size * value_width; }
  constexpr int row_floats() const { return key_width * panel_rows; }
  constexpr int matrix_rows() const { return group_size * value_width / panel_rows; }
  constexpr int rows() const { return matrix_rows() + divide_up(channels() * (taps - 1), row_floats()); }
};

// One layer's state, for the sequences of a step. A sequence is named by any of its tokens.
struct DeltaState {
  DeltaShape shape;
  int key_heads = 0;  // Of this rank.
  HeadRows rows;
  Places places;
  Sequences sequences;

  // The columns of a value head's matrix from `first_column` on, as [key channel][panel_rows].
  constexpr std::byte* panel(int token, int value_head, int first_column) const {
    const int column = value_head % shape.group_size * shape.value_width + first_column;
    return rows.at(places.state(token), value_head / shape.group_size, column / panel_rows);
  }

  // The convolution's input at one of the last `taps - 1` positions. `channel` counts through the key head's
  // queries, keys and values.
  constexpr std::byte* last_input(int token, int key_head, int channel, int position) const {
    const int kept = shape.taps - 1;
    const int index = (channel / panel_rows * kept + position % kept) * panel_rows + channel % panel_rows;
    return rows.at(places.state(token), key_head, shape.matrix_rows() + index / shape.row_floats()) +
           sizeof(float) * (index % shape.row_floats());
  }
};

// A causal convolution over each channel's last `taps` inputs, and then SiLU.
struct ShortConv {
  static constexpr float length_epsilon = 1e-6F;

  struct Part {
    Activations input;               // [tokens][key heads][channels]
    const float* weights = nullptr;  // [the input's width][taps], the oldest input's first.
    Activations output;              // In f32. It is not the input.
    // Unless 0, each head is then multiplied by length / sqrt(its sum of squares + length_epsilon).
    float length = 0;
  };

  std::array<Part, 3> parts;  // Queries, keys and values.
  DeltaState state;

  // For one key head: how many channels a part has, and where those start in DeltaState::last_input().
  constexpr int channels_of(int part) const {
    return part < 2 ? state.shape.key_width : state.shape.group_size * state.shape.value_width;
  }
  constexpr int first_channel_of(int part) const { return part * state.shape.key_width; }
};

// The gated delta rule. Each value head has a matrix S of [key channels][value channels], and for each token:
//
//   S = alpha * S;  S += k * beta * (v - S^T k)^T;  output = norm(S^T q) * silu(gate)
//
// where beta = sigmoid(strength), and alpha = exp(-exp(log_rate) * softplus(step + step_bias)).
struct DeltaRule {
  Activations queries;  // [tokens][key heads][key_width]
  Activations keys;
  Activations values;  // [tokens][value heads][value_width]. The operation may overwrite them.
  Activations gates;   // In the shape of the values.
  // These four have a value for each value head of the whole model. This rank's start at `first_value_head`.
  Activations strengths;
  Activations steps;
  const float* log_rates = nullptr;
  const float* step_biases = nullptr;
  int first_value_head = 0;
  Norm norm;  // Over one value head.
  DeltaState state;
  Activations output;  // In the shape of the values.

  constexpr int value_heads() const { return state.key_heads * state.shape.group_size; }
};

}  // namespace baton::kernels
