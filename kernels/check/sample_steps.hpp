// Steps of a few sequences, for the kernels that keep a state for each sequence.
#pragma once

#include <span>
#include <vector>

#include "kernels/check/samples.hpp"

namespace baton::kernels::check {

// One sequence's tokens in a step.
struct Chunk {
  int sequence = 0;
  int first_position = 0;
  int tokens = 0;
};

// The sequences' states. Their pages are out of order, and start out as NaN.
class StatePool {
 public:
  // Each sequence has `rows` rows for each head.
  StatePool(DeviceArrays& arrays, int sequences, int heads, int rows, std::size_t row_bytes);

  const HeadRows& rows() const { return rows_; }
  const std::int32_t* tables() const { return tables_; }
  int state_table(int sequence) const { return sequence * sequence_pages_; }

 private:
  int sequence_pages_;
  HeadRows rows_;
  const std::int32_t* tables_;
};

// A row of random inputs for every position of every sequence.
class TokenInputs {
 public:
  // Of every `head_width` columns, those from `head_dim` on are zeros.
  TokenInputs(std::mt19937& random, int heads, int head_dim, int head_width, float bound = 1);

  int width() const { return width_; }
  std::span<const float> at(int sequence, int position) const;

 private:
  // The rows repeat. A prime period is out of step with every page and ring.
  static constexpr int period = 67;

  int width_;
  std::vector<float> values_;
};

// Where a step's tokens are, and their inputs, in a device's memory.
class SampleStep {
 public:
  SampleStep(Device& device, const StatePool& pool, std::span<const Chunk> chunks);

  int tokens() const { return static_cast<int>(host_places.size()); }
  Activations table(const TokenInputs& inputs);

  DeviceArrays arrays;
  std::vector<TokenPlace> host_places;
  Places places;
  Sequences sequences;
  int fresh_blocks = 0;  // As many as KvWindow::fresh needs.

 private:
  std::span<const Chunk> chunks_;
};

}  // namespace baton::kernels::check
