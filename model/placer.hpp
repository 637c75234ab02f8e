// One rank's part of the weights, placed on its device.
//
// Queries, keys, values, gate, up and the head are split by rows. The attention output and down are split by
// columns, so their results are partial sums. The embedding and the norms are whole on every rank.
#pragma once

#include <vector>

#include "kernels/device.hpp"
#include "model/shard.hpp"
#include "model/weights.hpp"

namespace baton::model {

// The rank's ranges in the padded dimensions.
struct RankShape {
  RankShape(const Spec& spec, Shard shard);

  int hidden;
  int head_width;
  int group_size;    // Query heads for each KV head.
  int group_offset;  // Of the rank's first query head, in its group.
  Range queries;
  Range keys;  // And values.
  Range inner;
  int vocabulary_block;  // The same on every rank; the last ranks' may be partly or wholly unused.
  Range vocabulary;
  std::vector<int> query_slice_ends;
  std::vector<int> inner_slice_ends;
};

struct Linear {
  kernels::Matrix matrix;
  const float* bias = nullptr;
};

struct LayerWeights {
  kernels::Norm attention_norm;
  Linear query;
  Linear key;
  Linear value;
  kernels::Norm query_norm;
  kernels::Norm key_norm;
  Linear attention_output;
  kernels::Norm mlp_norm;
  Linear gate_up;
  Linear down;
};

struct RankWeights {
  kernels::Matrix embedding;
  std::vector<LayerWeights> layers;
  kernels::Norm final_norm;
  kernels::Matrix head;
};

// What a device that copies its weights needs for the rank's matrices.
std::size_t rank_weight_bytes(const Spec& spec, Shard shard);

RankWeights place_weights(kernels::Device& device, const Weights& weights, const RankShape& shape);

}  // namespace baton::model
