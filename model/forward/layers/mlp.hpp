// A gated MLP (SwiGLU or GeGLU) of one width, in every layer that has it. Ranks split its inner columns.
#pragma once

#include <map>
#include <vector>

#include "model/forward/layers/rank.hpp"

namespace baton::model {

// The unit in which the inner dimension is dealt into slices.
inline constexpr int mlp_block_columns = 32;

// The names of one MLP's modules in a checkpoint.
struct MlpNames {
  MlpNames(const Rank& rank, const std::string& prefix);

  std::string gate;
  std::string up;
  std::string down;
};

// Where the gate's and the up projection's rows go in one fused matrix. Their panels alternate from
// `first_row` on.
struct GatedRows {
  GatedRows(int width, int first_row);

  Axis gate;
  Axis up;
};

class Mlp {
 public:
  // With `keeps_slices`, call `run_slices` instead of `run`.
  Mlp(const Rank& rank, int width, bool keeps_slices);

  void add_layer(int layer, const std::string& prefix);

  // Leaves the rank's partial sum in `update`. Returns the bias, which the caller adds after the all-reduce.
  const float* run(int layer, kernels::Activations normed, kernels::Activations update) const;
  // Returns the partial sum of each of the rank's slices, as [slice][token][hidden].
  const float* run_slices(int layer, kernels::Activations normed) const;

 private:
  struct Layer {
    Linear gate_up;
    std::vector<Linear> down;  // One, or one for each slice.
  };

  Linear add_gate_up(const MlpNames& names) const;
  std::vector<Linear> add_down(const MlpNames& names) const;
  kernels::Gemm gate_up(const Layer& weights, kernels::Activations normed) const;
  int slice_start(std::size_t slice) const { return slice == 0 ? 0 : slice_ends_[slice - 1]; }

  const Rank& rank_;
  Dimension width_;
  Range columns_;
  std::vector<int> slice_ends_;
  bool keeps_slices_;
  kernels::Activations inner_;
  kernels::Activations slices_;
  std::map<int, Layer> layers_;
};

}  // namespace baton::model
