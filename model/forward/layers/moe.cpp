#include "model/forward/layers/moe.hpp"

#include "model/weights/expert_weights.hpp"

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
      choices_(rank.workspace.array<kernels::ExpertChoice>(most_choices_)),
      grouping_(rank.workspace.array<std::int32_t>(own_.count + 1 + most_choices_)),
      inner_(rank.as_operands(rank.workspace.activations(most_choices_, padded(shape_.width)))),
      results_(rank.as_operands(rank.workspace.activations(most_choices_, rank.hidden().packed))) {
  if (shape_.shared_width > 0) shared_.emplace(rank, shape_.shared_width, true);
}

void MoeLayers::add_layer(int layer, const std::string& prefix) {
  add_router(layers_[layer], layer < shape_.hashed_layers, prefix + "gate");
  add_experts(layers_[layer], prefix + "experts.");
  if (shared_) shared_->add_layer(layer, prefix + "shared_experts.");
}

void MoeLayers::add_router(Layer& layer, bool is_hashed, const std::string& module) const {
  WeightLoader& loader = rank_.loader;
  const int experts = shape_.rule.experts;
  layer.router = loader.matrix(module, Use::unquantized, padded_dimension(experts), rank_.hidden());
  if (is_hashed) {
    layer.table = loader.indices(module + ".tid2eid", rank_.spec.vocab_size, shape_.rule.picks, experts);
  } else if (shape_.has_bias) {
    const char* name = rank_.has_deepseek_names() ? ".bias" : ".e_score_correction_bias";
    layer.bias =
        loader.f32_vector(module + name, {static_cast<std::uint64_t>(experts)}, padded_dimension(experts));
  }
}

void MoeLayers::add_experts(Layer& layer, const std::string& prefix) const {
  const ExpertTensors tensors =
      rank_.has_deepseek_names() ? ExpertTensors::separate_deepseek : ExpertTensors::separate;
  const ExpertWeights weights =
      load_experts(rank_.loader, prefix, tensors, shape_.rule.experts, shape_.width, rank_.hidden(), own_);
  layer.gate_up = weights.gate_up;
  layer.down = weights.down;
}

void MoeLayers::run(int layer, kernels::StepTokens tokens, Activations normed, Activations update) const {
  const Layer& weights = layers_.at(layer);
  const Activations scores = scores_.first(normed.rows);
  rank_.gemm({.input = normed, .weights = weights.router, .output = scores});
  rank_.device->route({scores, shape_.rule, weights.bias, weights.table, tokens, choices_});
  rank_.device->moe({.input = normed,
                     .choices = choices_,
                     .picks = shape_.rule.picks,
                     .first_expert = own_.first,
                     .experts = own_.count,
                     .slice_ends = slice_ends_,
                     .gate_up = weights.gate_up,
                     .down = weights.down,
                     .glu = {shape_.limit},
                     .addends = shared_ ? shared_->run_slices(layer, normed) : nullptr,
                     .output = update,
                     .inner = inner_,
                     .results = results_,
                     .grouping = grouping_,
                     .all_experts = shape_.rule.experts});
}

}  // namespace baton::model
