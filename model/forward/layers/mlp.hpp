// A gated MLP of one width, in every layer that has it. Ranks split its inner columns.
#pragma once

#include <map>
#include <vector>

#include "model/forward/layers/rank.hpp"

namespace baton::model {

// The unit in which the inner dimension is dealt into slices.
inline constexpr int mlp_block_columns = 32;

// The modules of one MLP in a checkpoint.
struct MlpNames {
  MlpNames(const Rank& rank, const std::string& prefix);

  std::string gate;
  std::string up;
  std::string down;
};

// The rows of a gate and its up in one matrix, where their panels alternate from `first_row` on.
struct GatedRows {
  GatedRows(int width, int first_row);

  Axis gate;
  Axis up;
};

class Mlp {
 public:
  // `keeps_slices`: for `run_slices`, in place of `run`.
  Mlp(const Rank& rank, int width, bool keeps_slices);

  void add_layer(int layer, const std::string& prefix);

  // Leaves the rank's part of the sum in `update`, and returns the bias for the whole.
  const float* run(int layer, kernels::Activations normed, kernels::Activations update) const;
  // Returns each of the rank's slices of the sum, as [slice][token][hidden].
  const float* run_slices(int layer, kernels::Activations normed) const;

 private:
  struct Layer {
    Linear gate_up;
    std::vector<Linear> down;  // One, or one for each slice.
  };

  Linear add_gate_up(const MlpNames& names) const;
  std::vector<Linear> add_down(const MlpNames& names) const;
  kernels::Activations gate(const Layer& weights, kernels::Activations normed) const;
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
