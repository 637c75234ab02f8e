#include "model/forward/kernel_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "model/forward/runner.hpp"

namespace baton::model {

kernels::KernelScope kernel_scope(const kernels::Device& device, const Spec& spec, const CacheLayout& layout,
                                  Shard shard) {
  using kernels::Dtype;
  kernels::KernelScope scope{.operands = operand_dtype_for(device, spec, layout),
                             .weights = {spec.weight_dtype},
                             .kv = layout.streams.front().dtype,
                             .routing = spec.moe.rule,
                             .hc_streams = spec.hc_streams.count};
  for (const Dtype dtype : spec.formats.dtypes(false)) scope.weights.push_back(dtype);
  const std::vector<Dtype> of_experts = spec.formats.dtypes(true);
  scope.expert_weights = of_experts.empty() ? spec.weight_dtype : of_experts.front();
  for (const Dtype dtype : of_experts) {
    if (dtype != scope.expert_weights && std::ranges::count(scope.weights, dtype) == 0)
      scope.weights.push_back(dtype);
  }
  if (!spec.has_mla()) {
    scope.gqa_head_dim = spec.attention.head_dim;
    return scope;
  }
  scope.mla_channels = spec.attention.head_dim;
  scope.mla_rope_channels = spec.attention.rope.channels;
  scope.mla_heads = units_of(shard, spec.heads).count;
  if (spec.has(Mixer::compressed)) {
    const int groups = spec.compressed.output_groups;
    scope.mla_heads = units_of(shard, groups).count * (spec.heads / groups);
    scope.index_heads = spec.indexer.heads;
    scope.index_dim = spec.indexer.dim;
    scope.index_keys = layout.streams[compressed_streams::index_keys].dtype;
  }
  return scope;
}

void require_right_kernels(kernels::Device& device, const Spec& spec, const CacheLayout& layout,
                           Shard shard) {
  const kernels::KernelScope scope = kernel_scope(device, spec, layout, shard);
  for (const kernels::KernelCheck& check : kernels::kernel_checks(scope, device)) {
    const auto error = kernels::run_check(check, device, scope.operands).error;
    if (!error) continue;
    const bool has_choice = device.operand_dtype(kernels::Dtype::bf16) != kernels::Dtype::f32;
    throw std::runtime_error(
        fmt::format("the kernel for {} is wrong on this GPU: {}{}", check.name, *error,
                    has_choice ? R"(; gpu_kernels = "scalar" chooses other kernels, which are slow)" : ""));
  }
}

}  // namespace baton::model
