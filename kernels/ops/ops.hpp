// The operations of a device, each a struct of its arguments: GEMM, RMS norm, RoPE's table, sampling and
// embedding. Pointers are to device memory; spans are host memory and are read before the call returns.
//
// Each output depends only on its own token's inputs, and is summed in an order that depends on neither the
// other tokens nor the number of threads. Members are constexpr so that a GPU's kernels can call them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/ops/matrix.hpp"

namespace baton::kernels {

// [rows][width], a row for each token. The width is a multiple of `panel_rows`.
struct Activations {
  float* data = nullptr;
  int rows = 0;
  int width = 0;
  // A table that tensor cores read may have a 16-bit type (see Device::operand_dtype). Its values then fill
  // only the start of each row, and rows stay `width` floats apart.
  Dtype dtype = Dtype::f32;

  constexpr float* row(int index) const { return data + static_cast<std::ptrdiff_t>(index) * width; }
  // The same rows, starting at this column. `width` stays the row stride, so the operation must know its own
  // number of columns.
  constexpr Activations from_column(int column) const {
    return {data + column * element_bytes(dtype) / sizeof(float), rows, width, dtype};
  }
  Activations range(int first_row, int count) const { return {row(first_row), count, width, dtype}; }
  Activations first(int count) const { return range(0, count); }
  std::span<float> values() const { return {data, row(rows)}; }
};

// output[t][first_column...] = input[indices[t]], or input[t] without indices.
struct CopyRows {
  Activations input;
  const std::int32_t* indices = nullptr;
  Activations output;
  int first_column = 0;
};

// An RMS norm over `size` values. Zeros follow the values, up to the padded size.
struct Norm {
  const float* weight = nullptr;
  int size = 0;
  float epsilon = 0;
};

// residual = (residual + update_norm(update + bias)) * factor, and then output = norm(residual). Each part
// applies only where it is given, which for a norm means that it has a weight.
struct AddNorm {
  Activations residual;
  const float* update = nullptr;  // In the shape of the residual.
  const float* bias = nullptr;    // Ignored if `update` is null. Never given together with `update_norm`.
  Norm norm;
  Activations output;  // May be the residual, or have no data.
  Norm update_norm;
  const float* factor = nullptr;  // One value.
};

inline constexpr int max_slices = 8;

// A gated linear unit: gate * sigmoid(gate * (slope + cubic * gate^2)) * (up + up_offset). First the gate is
// clamped to at most `limit`, and the up to within plus or minus `limit`. The defaults give SwiGLU.
struct Glu {
  float limit = std::numeric_limits<float>::infinity();
  float slope = 1;
  float cubic = 0;
  float up_offset = 0;
};

// GeGLU. GELU's tanh form is x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 x^3)).
inline constexpr Glu geglu{.slope = 1.5957691216F, .cubic = 0.0713548163F};

// A GEMM: output[t] = weights * input[t] + bias. If the output is wider than the result, its other columns
// are left alone.
struct Gemm {
  Activations input;
  Matrix weights;
  const float* bias = nullptr;
  // Cuts the weights' columns into 1, 2, 4 or 8 slices, by where each slice ends; empty means one slice. Each
  // slice is summed from zero and the slices are added as a balanced tree, so ranks can split the slices and
  // still reach the same bits. See Device::sums_slices.
  std::span<const int> slice_ends;
  // Fused SwiGLU: the weights' panels alternate between gate and up, and the output is their `glu`, half as
  // wide.
  bool swiglu = false;
  Activations output;
  Glu glu;
  // Only for measuring what "same bits" (batch invariance) costs. If set, a GPU lets cuBLASLt choose any
  // algorithm for a GEMM of 16-bit weights without a bias or a gate.
  bool any_bits = false;
};

// A grouped GEMM. The weights' rows are cut into equal groups, and each group is a GEMM with its own columns
// of the input and the output.
struct GroupedGemm {
  Gemm whole;  // With more than one group, `whole` has no bias, slices or gate.
  int groups = 1;
  int input_step = 0;
  int output_step = 0;

  constexpr Gemm group(int index) const {
    Gemm part = whole;
    const int rows = whole.weights.rows / groups;
    part.input = whole.input.from_column(index * input_step);
    part.weights = whole.weights.row_range(index * rows, rows);
    part.output = whole.output.from_column(index * output_step);
    return part;
  }
};

// A multiple of `panel_rows`. At 32, a head's keys fill 4 KiB or more, enough to be read at memory's full
// speed.
inline constexpr int page_tokens = 32;

inline constexpr int max_head_dim = 1 << 10;

// RoPE's table: table[t] = the cosines of positions[t] * frequencies, and then the sines, each times the
// magnitude. With `block_tokens` above 1, a token that ends a block gets the angles of the block's first
// token, and the other tokens get zeros.
struct RopeTable {
  const std::int32_t* positions = nullptr;
  int tokens = 0;
  const float* frequencies = nullptr;
  int pairs = 0;
  float magnitude = 1;
  int block_tokens = 1;
  float* table = nullptr;

  constexpr bool has_angles(int token) const { return (positions[token] + 1) % block_tokens == 0; }
  // In f32, as in transformers: at a far position that rounding is a visible part of the angle.
  constexpr float angle(int token, int pair) const {
    return static_cast<float>(positions[token] + 1 - block_tokens) * frequencies[pair];
  }
  constexpr float* cosines(int token) const { return table + std::ptrdiff_t{2} * pairs * token; }
};

inline constexpr int max_top_tokens = 128;

// Logits are clamped to this, and NaN counts as the lowest, so that every logprob is finite.
inline constexpr float logit_limit = 1e30F;

// Temperatures are held below this, so that the lowest logit still weighs nothing.
inline constexpr float temperature_limit = 1e20F;

// How one token is sampled. The sampler keeps the `top_k` likeliest tokens, then the fewest of those whose
// probability reaches `top_p`, then those that are at least `min_p` times as likely as the likeliest. It
// takes the token at `uniform` in the kept tokens' cumulative distribution, in token order. If logits tie,
// the lower token counts as likelier.
struct SampleRequest {
  float temperature = 1;  // Greedy unless positive.
  float top_p = 1;
  int top_k = 0;       // Keeps all unless positive.
  double uniform = 0;  // In [0, 1).
  bool logprobs = false;
  int top_tokens = 0;  // With logprobs: how many to report, at most `max_top_tokens` and the vocabulary.
  float min_p = 0;
  // If set, the token is sampled from `Sample::processed`. Logprobs always come from the original logits.
  bool is_processed = false;
  int given_token = -1;  // Unless negative, this token is taken and none is sampled.
};

struct ScoredToken {
  std::int32_t token = 0;
  float score = 0;
};

// Scores are logprobs, where they were asked for.
struct SampleResult {
  ScoredToken chosen;
  std::array<ScoredToken, max_top_tokens> top;
};

// Samples a token for each row of the logits, and may overwrite the logits.
struct Sample {
  Activations logits;
  int vocab_size = 0;
  const SampleRequest* requests = nullptr;
  SampleResult* results = nullptr;
  Activations processed;  // ProcessLogits' output, if any request `is_processed`.

  constexpr float* sampled_from(int row) const {
    return (requests[row].is_processed ? processed : logits).row(row);
  }
};

// A step's input tokens. A negative token t stands for the token in sampled[~t], so a step can be queued
// before the previous step's tokens are downloaded.
struct StepTokens {
  const std::int32_t* tokens = nullptr;
  const SampleResult* sampled = nullptr;

  constexpr int operator[](int row) const {
    return tokens[row] >= 0 ? tokens[row] : sampled[~tokens[row]].chosen.token;
  }
};

// output[t] = table[tokens[t]].
struct Embed {
  Matrix table;
  StepTokens tokens;
  Activations output;
};

}  // namespace baton::kernels
