#include "model/forward/kernel_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "model/forward/runner.hpp"

namespace baton::model {
namespace {

using kernels::Activation;
using kernels::Dtype;
using kernels::KernelScope;

void add_weights(const Spec& spec, KernelScope& scope) {
  scope.weights = {spec.weight_dtype};
  for (const Dtype dtype : spec.formats.dtypes(false)) scope.weights.push_back(dtype);
  const std::vector<Dtype> of_experts = spec.formats.dtypes(true);
  scope.expert_weights = of_experts.empty() ? spec.weight_dtype : of_experts.front();
  for (const Dtype dtype : of_experts) {
    if (dtype != scope.expert_weights && std::ranges::count(scope.weights, dtype) == 0)
      scope.weights.push_back(dtype);
  }
}

void add_experts(const MoeSpec& moe, KernelScope& scope) {
  scope.routing = moe.rule;
  scope.has_expert_scales = moe.router == Router::gemma;
  scope.has_expert_biases = moe.tensors == ExpertTensors::interleaved;
  scope.gates_shared_expert = moe.gates_shared;
}

void add_mla(const Spec& spec, const CacheLayout& layout, Shard shard, KernelScope& scope) {
  scope.mla_channels = spec.attention.head_dim;
  scope.mla_rope_channels = spec.attention.rope.channels;
  scope.mla_heads = units_of(shard, spec.heads).count;
  const IndexerSpec& indexer = spec.indexer;
  if (spec.has(Mixer::sparse_mla)) {
    const Dtype keys = layout.streams[mla_streams::index_keys].dtype;
    scope.indexer = {indexer.heads, indexer.dim, keys, 1, indexer.rope_by_halves};
  } else if (spec.has(Mixer::compressed)) {
    const int groups = spec.compressed.output_groups;
    scope.mla_heads = units_of(shard, groups).count * (spec.heads / groups);
    scope.indexer = {indexer.heads, indexer.dim, layout.streams[compressed_streams::index_keys].dtype};
  }
}

}  // namespace

KernelScope kernel_scope(const kernels::Device& device, const Spec& spec, const CacheLayout& layout,
                         Shard shard) {
  KernelScope scope{.operands = operand_dtype_for(device, spec, layout),
                    .kv = layout.streams.front().dtype,
                    .hc_streams = spec.hc_streams.count,
                    .norms_updates = spec.norms == Norms::before_and_after};
  add_weights(spec, scope);
  if (spec.has_experts()) add_experts(spec.moe, scope);
  for (const Mixer mixer : {Mixer::gqa, Mixer::sliding_gqa}) {
    if (!spec.has(mixer)) continue;
    scope.gqa.push_back({spec.attention_of(mixer).head_dim, mixer == Mixer::sliding_gqa, spec.gqa.sinks,
                         spec.gqa.value_norm});
  }
  if (spec.has(Mixer::delta_net)) scope.delta_net = delta_shape(spec.delta_net);
  if (spec.has_mla()) add_mla(spec, layout, shard, scope);
  if (spec.gqa.output_gate) scope.activations.push_back(Activation::sigmoid);
  if (spec.layer_input_dim > 0) scope.activations.push_back(Activation::gelu);
  if (spec.logit_cap != 0) scope.activations.push_back(Activation::soft_cap);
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
