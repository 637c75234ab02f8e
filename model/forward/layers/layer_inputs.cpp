#include "model/forward/layers/layer_inputs.hpp"

#include <cmath>
#include <numbers>

namespace baton::model {

using kernels::Activations;

LayerInputs::LayerInputs(const Rank& rank, const Residual& residual)
    : rank_(rank),
      residual_(residual),
      width_(kernels::padded(rank.spec.layer_input_dim)),
      table_scale_(rank.workspace.constants({std::sqrt(static_cast<float>(rank.spec.layer_input_dim))})),
      sum_scale_(rank.workspace.constants({1 / std::numbers::sqrt2_v<float>})),
      embeddings_(rank.operands(rank.hidden().packed)),
      projected_(rank.activations(rank.spec.layers * width_)),
      all_(rank.activations(projected_.width)),
      kept_(rank.workspace.activations(rank.limits.max_rows, projected_.width)),
      gates_(rank.activations(width_)),
      inner_(rank.operands(width_)) {
  const Spec& spec = rank.spec;
  WeightLoader& loader = rank.loader;
  const std::string prefix = model_prefix(spec);
  const Dimension all = of_heads(spec.layers, spec.layer_input_dim);
  table_ = loader.matrix(prefix + "embed_tokens_per_layer", Use::vocabulary,
                         padded_dimension(spec.vocab_size), all);
  projection_ =
      loader.matrix(prefix + "per_layer_model_projection", Use::value_projection, all, rank.hidden());
  norm_ = rank.norm(prefix + "per_layer_projection_norm", spec.layer_input_dim);
  // The model divides the projection by sqrt(hidden size), which before a norm only changes the epsilon.
  norm_.epsilon *= static_cast<float>(spec.hidden_size);

  const Dimension one = padded_dimension(spec.layer_input_dim);
  for (int layer = 0; layer < spec.layers; ++layer) {
    const std::string own = rank.layer_prefix(layer);
    layers_.push_back(
        {loader.matrix(own + "per_layer_input_gate", Use::value_projection, one, rank.hidden()),
         loader.matrix(own + "per_layer_projection", Use::value_projection, rank.hidden(), one)});
  }
}

void LayerInputs::begin(kernels::StepTokens tokens) {
  kernels::Device& device = *rank_.device;
  const int rows = residual_.current().rows;
  current_ = all_.first(rows);
  device.add_norm({.residual = residual_.current(), .output = embeddings_.first(rows)});
  rank_.checked_gemm(
      {{.input = embeddings_.first(rows), .weights = projection_, .output = projected_.first(rows)}});
  device.embed({table_, tokens, current_});
  device.add_norm({.residual = current_, .factor = table_scale_});
  const Activations vectors{current_.data, rows * rank_.spec.layers, width_};
  device.add_norm(
      {.residual = vectors, .update = projected_.data, .update_norm = norm_, .factor = sum_scale_});
}

void LayerInputs::keep() {
  const Activations kept = kept_.first(residual_.current().rows);
  rank_.device->copy_rows({current_, residual_.kept_tokens(), kept});
  current_ = kept;
}

void LayerInputs::run(int layer, Activations input, Activations update) const {
  const Activations gates = gates_.first(input.rows);
  const Activations inner = inner_.first(input.rows);
  rank_.gemm({.input = input, .weights = layers_[layer].gate, .output = gates});
  rank_.device->activate({.input = gates,
                          .function = kernels::Activation::gelu,
                          .factors = current_.from_column(layer * width_),
                          .output = inner});
  rank_.gemm({.input = inner, .weights = layers_[layer].down, .output = update});
}

}  // namespace baton::model
