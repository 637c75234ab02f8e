#include "kernels/check/usual_checks.hpp"

#include <fmt/core.h>

#include "kernels/check/samples.hpp"

namespace baton::kernels {
namespace {

std::vector<KernelScope> usual_scopes(const Device& device) {
  const auto gqa = [&](Dtype weights, Dtype kv, int head_dim) {
    return KernelScope{
        .operands = device.operand_dtype(weights), .weights = {weights}, .kv = kv, .gqa_head_dim = head_dim};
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
    scope.index_heads = 64;
    scope.index_dim = 128;
    scope.index_keys = kv;
    scope.routing = {Scoring::root_of_softplus, 256, 6, 1, 1, true, 1.5F};
    scope.expert_weights = Dtype::mxfp4;
    scope.hc_streams = 4;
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
