// What the parts of a decoder are made from and run on. Each part asks for its weights and its buffers when
// it is made, so without hardware it only has them counted.
#pragma once

#include <string>

#include "kernels/collective.hpp"
#include "model/kv_cache.hpp"
#include "model/placer.hpp"
#include "model/step_plan.hpp"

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
  Placer& placer;
  float* overflow_marks;  // For each token of the step in hand.

  Dimension hidden() const { return plain(spec.hidden_size); }

  // Otherwise its tensors are named as transformers names them.
  bool has_deepseek_names() const { return spec.attention == AttentionKind::compressed; }
  std::string layer_prefix(int layer) const {
    return (has_deepseek_names() ? "layers." : "model.layers.") + std::to_string(layer) + ".";
  }

  // A row for each token of a step.
  kernels::Activations activations(int width) const {
    return workspace.activations(limits.max_step_tokens, width);
  }

  // The same, for the input of a product. A device may narrow those of plain grouped attention and its MLP.
  kernels::Activations operands(int width) const {
    kernels::Activations table = activations(width);
    if (device != nullptr && spec.attention == AttentionKind::grouped && !spec.has_fp8_projections) {
      table.dtype = device->operand_dtype(spec.weight_dtype);
    }
    return table;
  }

  void matmul(const kernels::Matmul& op) const { device->matmul({&op, 1}); }

  // For values on their way into a norm or the cache, either of which could hide an overflow.
  void check(kernels::Activations first, kernels::Activations second = {},
             kernels::Activations third = {}) const {
    device->mark_overflows({{first, second, third}, overflow_marks});
  }
};

}  // namespace baton::model
