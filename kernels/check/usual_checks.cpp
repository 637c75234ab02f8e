#include "kernels/check/usual_checks.hpp"

#include <fmt/core.h>

#include "kernels/check/samples.hpp"

namespace baton::kernels {
namespace {

KernelScope in_bf16(const Device& device, Dtype kv) {
  return {.operands = device.operand_dtype(Dtype::bf16), .weights = {Dtype::bf16}, .kv = kv};
}

KernelScope qwen3_5(const Device& device) {
  KernelScope scope = in_bf16(device, Dtype::bf16);
  scope.gqa = {{256}};
  scope.delta_net = {128, 128, 2, 4};
  scope.routing = {Scoring::softmax, 512, 10, 1, 1, true};
  scope.expert_weights = Dtype::bf16;
  scope.gates_shared_expert = true;
  scope.activations = {Activation::sigmoid};
  return scope;
}

KernelScope gpt_oss(const Device& device) {
  KernelScope scope = in_bf16(device, Dtype::bf16);
  scope.gqa = {{.head_dim = 64, .has_sinks = true}, {.head_dim = 64, .has_window = true, .has_sinks = true}};
  scope.routing = {Scoring::softmax, 128, 4, 1, 1, true};
  scope.expert_weights = Dtype::mxfp4;
  scope.has_expert_biases = true;
  return scope;
}

KernelScope gemma4(const Device& device, Dtype kv) {
  KernelScope scope = in_bf16(device, kv);
  scope.gqa = {{.head_dim = 512, .norms_values = true},
               {.head_dim = 256, .has_window = true, .norms_values = true}};
  scope.routing = {Scoring::softmax, 128, 8, 1, 1, true, 1, 0.02F};
  scope.expert_weights = Dtype::bf16;
  scope.has_expert_scales = true;
  scope.norms_updates = true;
  scope.activations = {Activation::gelu, Activation::soft_cap};
  return scope;
}

std::vector<KernelScope> usual_scopes(const Device& device) {
  const auto gqa = [&](Dtype weights, Dtype kv, int head_dim) {
    return KernelScope{
        .operands = device.operand_dtype(weights), .weights = {weights}, .kv = kv, .gqa = {{head_dim}}};
  };
  const auto mla = [&](Dtype operands, Dtype kv, int channels, int heads) {
    return KernelScope{.operands = device.operand_dtype(operands),
                       .weights = {Dtype::bf16, Dtype::scaled_fp8},
                       .kv = kv,
                       .mla_channels = channels,
                       .mla_rope_channels = 64,
                       .mla_heads = heads,
                       .routing = {Scoring::sigmoid, 256, 8, 8, 4, true, 2.5F},
                       .expert_weights = Dtype::scaled_fp8};
  };
  const auto deepseek_v4 = [&](Dtype operands, Dtype kv, int heads) {
    KernelScope scope = mla(operands, kv, 512, heads);
    scope.indexer = {64, 128, kv};
    scope.routing = {Scoring::root_of_softplus, 256, 6, 1, 1, true, 1.5F};
    scope.expert_weights = Dtype::mxfp4;
    scope.hc_streams = 4;
    return scope;
  };
  // GLM-5 has 32 index heads. DeepSeek-V3.2 has 64, and rotates them by halves.
  const auto sparse_mla = [&](Dtype kv, int index_heads) {
    KernelScope scope = mla(Dtype::bf16, kv, 576, 8);
    scope.indexer = {index_heads, 128, kv, 1, index_heads == 64};
    return scope;
  };
  KernelScope qwen3_moe = gqa(Dtype::bf16, Dtype::fp8, 128);
  qwen3_moe.routing = {Scoring::softmax, 128, 8};
  qwen3_moe.expert_weights = Dtype::bf16;
  std::vector scopes{gqa(Dtype::bf16, Dtype::bf16, 128),        deepseek_v4(Dtype::bf16, Dtype::fp8, 64),
                     deepseek_v4(Dtype::bf16, Dtype::bf16, 16), mla(Dtype::bf16, Dtype::fp8, 576, 16),
                     deepseek_v4(Dtype::bf16, Dtype::fp8, 16),  deepseek_v4(Dtype::bf16, Dtype::bf16, 32),
                     mla(Dtype::bf16, Dtype::bf16, 576, 16),    qwen3_moe,
                     gqa(Dtype::f16, Dtype::fp8, 64),           gqa(Dtype::bf16, Dtype::bf16, 64),
                     gqa(Dtype::f32, Dtype::f32, 80),           deepseek_v4(Dtype::f32, Dtype::f32, 3)};
  scopes.push_back({.operands = device.operand_dtype(Dtype::bf16),
                    .weights = {Dtype::nvfp4, Dtype::rowwise_fp8, Dtype::rowwise_int8, Dtype::rowwise_int4}});
  scopes.insert(scopes.end(),
                {qwen3_5(device), gpt_oss(device), gemma4(device, Dtype::bf16), gemma4(device, Dtype::fp8),
                 sparse_mla(Dtype::bf16, 32), sparse_mla(Dtype::fp8, 32), sparse_mla(Dtype::fp8, 64)});
  if (device.rounds_inputs_to(Dtype::int8) == Dtype::int8) {
    scopes.push_back(gqa(Dtype::int8, Dtype::bf16, 64));
    scopes.push_back(gqa(Dtype::int4, Dtype::bf16, 64));
  }
  return scopes;
}

}  // namespace

std::vector<UsualCheck> usual_checks(const Device& device) {
  std::vector<UsualCheck> all;
  for (const KernelScope& scope : usual_scopes(device)) {
    for (KernelCheck& check : kernel_checks(scope, device)) {
      std::string title = fmt::format("{}, in {}", check.name, check::name_of(scope.operands));
      if (std::ranges::count(all, title, &UsualCheck::title) == 0)
        all.push_back({std::move(title), std::move(check), scope.operands});
    }
  }
  return all;
}

}  // namespace baton::kernels
