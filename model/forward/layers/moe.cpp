#include "model/forward/layers/moe.hpp"

namespace baton::model {

using kernels::Activations;
using kernels::padded;

MoeLayers::MoeLayers(const Rank& rank)
    : rank_(rank),
      shape_(rank.spec.moe),
      own_(units_of(rank.shard, shape_.rule.experts)),
      slice_ends_(rank.slices_of(shape_.rule.experts, 1)),
      most_choices_(rank.limits.max_step_tokens * shape_.rule.picks),
      scores_(rank.activations(padded(shape_.rule.experts))),
      shared_gates_(shape_.gates_shared ? rank.activations(padded(1)) : Activations()),
      choices_(rank.workspace.array<kernels::ExpertChoice>(most_choices_)),
      grouping_(rank.workspace.array<std::int32_t>(own_.count + 1 + most_choices_)),
      inner_(rank.as_operands(rank.workspace.activations(most_choices_, padded(shape_.width)))),
      results_(rank.as_operands(rank.workspace.activations(most_choices_, rank.hidden().packed))) {
  if (shape_.shared_width > 0) shared_.emplace(rank, shape_.shared_width, true);
}

void MoeLayers::add_layer(int layer, const std::string& prefix) {
  WeightLoader& loader = rank_.loader;
  Layer& added = layers_[layer] = add_router(layer < shape_.hashed_layers, prefix);
  added.experts = load_experts(loader, prefix + "experts.", shape_.tensors, shape_.rule.experts, shape_.width,
                               rank_.hidden(), own_);
  if (shared_)
    shared_->add_layer(layer, prefix + (shape_.gates_shared ? "shared_expert." : "shared_experts."));
  if (shape_.gates_shared)
    added.shared_gate =
        loader.matrix(prefix + "shared_expert_gate", Use::unquantized, padded_dimension(1), rank_.hidden());
}

MoeLayers::Layer MoeLayers::add_router(bool is_hashed, const std::string& prefix) const {
  WeightLoader& loader = rank_.loader;
  const Dimension experts = padded_dimension(shape_.rule.experts);
  const std::vector shape{static_cast<std::uint64_t>(shape_.rule.experts)};
  const Router router = shape_.router;
  const std::string module = prefix + (router == Router::gemma     ? "router.proj"
                                       : router == Router::gpt_oss ? "router"
                                                                   : "gate");
  Layer layer{
      loader.linear(module, experts, rank_.hidden(), {}, router == Router::gpt_oss, Use::unquantized)};
  if (is_hashed) {
    layer.table =
        loader.indices(module + ".tid2eid", rank_.spec.vocab_size, shape_.rule.picks, shape_.rule.experts);
  } else if (router == Router::deepseek) {
    const char* name = rank_.has_deepseek_names() ? ".bias" : ".e_score_correction_bias";
    layer.choice_bias = loader.f32_vector(module + name, shape, experts);
  } else if (router == Router::gemma) {
    layer.expert_scales = loader.vector(prefix + "router.per_expert_scale", shape, experts);
  }
  return layer;
}

void MoeLayers::run(int layer, kernels::StepTokens tokens, Activations router_input, Activations normed,
                    Activations update) const {
  const Layer& weights = layers_.at(layer);
  const Activations scores = scores_.first(normed.rows);
  const std::array gemms{
      kernels::Gemm{.input = router_input,
                    .weights = weights.router.matrix,
                    .bias = weights.router.bias,
                    .output = scores},
      kernels::Gemm{
          .input = normed, .weights = weights.shared_gate, .output = shared_gates_.first(normed.rows)}};
  rank_.device->gemm(std::span(gemms).first(shape_.gates_shared ? 2 : 1));
  rank_.device->route(
      {scores, shape_.rule, weights.choice_bias, weights.table, tokens, choices_, weights.expert_scales});
  rank_.device->moe({.input = normed,
                     .choices = choices_,
                     .picks = shape_.rule.picks,
                     .first_expert = own_.first,
                     .experts = own_.count,
                     .slice_ends = slice_ends_,
                     .gate_up = weights.experts.gate_up,
                     .down = weights.experts.down,
                     .glu = rank_.spec.glu,
                     .addends = shared_ ? shared_->run_slices(layer, normed) : nullptr,
                     .output = update,
                     .inner = inner_,
                     .results = results_,
                     .grouping = grouping_,
                     .all_experts = shape_.rule.experts,
                     .gate_up_bias = weights.experts.gate_up_bias,
                     .down_bias = weights.experts.down_bias,
                     .addend_gates = gemms[1].output});
}

}  // namespace baton::model
