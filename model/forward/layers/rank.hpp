// What every layer of a decoder needs of its rank: the device, the collective, the cache and the weight
// loader. Each layer asks for its weights and buffers when it is constructed. Without hardware, they are only
// counted.
#pragma once

#include <string>

#include "kernels/collective.hpp"
#include "model/cache/kv_cache.hpp"
#include "model/forward/step/step_plan.hpp"
#include "model/weights/weight_loader.hpp"

namespace baton::model {

struct Hardware {
  kernels::Device* device = nullptr;
  kernels::Collective* collective = nullptr;  // Null with one rank.
  KvCache* cache = nullptr;
};

struct Rank : Hardware {
  const Spec& spec;
  Shard shard;
  RunnerLimits limits;
  Workspace& workspace;
  WeightLoader& loader;
  float* overflow_marks;  // One for each token of the current step.

  Dimension hidden() const { return padded_dimension(spec.hidden_size); }

  // Whether the checkpoint uses DeepSeek's own tensor names, and not those of transformers.
  bool has_deepseek_names() const { return spec.names == TensorNames::deepseek; }
  std::string layer_prefix(int layer) const { return model::layer_prefix(spec, layer); }

  // A norm in the family's style.
  kernels::Norm norm(const std::string& module, int size) const {
    return loader.norm(module, size, spec.norm_offset);
  }

  // A row for each token of a step.
  kernels::Activations activations(int width) const {
    return workspace.activations(limits.max_step_tokens, width);
  }

  // Like activations(), in the type that tensor cores read.
  kernels::Activations operands(int width) const { return as_operands(activations(width)); }
  kernels::Activations as_operands(kernels::Activations table) const {
    table.dtype = loader.operands();
    return table;
  }

  // Where the rank's slices end, in a sum that ranks share. A device that does not add slices as a tree gets
  // a single slice.
  std::vector<int> slices_of(int units, int unit_columns) const {
    const std::vector<int> ends = slice_ends(shard, units, unit_columns);
    return device == nullptr || device->sums_slices() ? ends : std::vector{ends.back()};
  }

  void gemm(const kernels::Gemm& op) const { device->gemm({&op, 1}); }

  // For an update of the residual. The rank has added the lower levels of the tree of slices, and the
  // collective adds the upper.
  void all_reduce(kernels::Activations update) const {
    if (shard.tp > 1) collective->all_reduce(update.values());
  }

  // For GEMMs whose outputs go into a norm or the cache, either of which could hide an overflow.
  void checked_gemm(std::initializer_list<kernels::Gemm> ops) const {
    device->checked_gemm({ops.begin(), ops.size()}, overflow_marks);
  }
  // For the GEMMs that make a layer's KV. An overflow in a draft head only loses drafts, so it is not marked.
  void kv_gemm(int layer, std::initializer_list<kernels::Gemm> ops) const {
    layer < spec.layers ? checked_gemm(ops) : device->gemm({ops.begin(), ops.size()});
  }
};

}  // namespace baton::model
