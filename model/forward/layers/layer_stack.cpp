#include "model/forward/layers/layer_stack.hpp"

namespace baton::model {
namespace {

using kernels::Activations;

std::unique_ptr<MixerLayers> make_mixer(const Rank& rank, Mixer mixer) {
  if (mixer == Mixer::compressed) return make_compressed_attention(rank);
  if (mixer == Mixer::delta_net) return make_delta_net(rank);
  return mixer == Mixer::mla || mixer == Mixer::sparse_mla ? make_mla(rank, mixer) : make_gqa(rank, mixer);
}

LayerStack::Mixers make_mixers(const Rank& rank) {
  LayerStack::Mixers mixers;
  for (const LayerParts& parts : rank.spec.all_parts()) {
    if (!mixers.contains(parts.mixer)) mixers[parts.mixer] = make_mixer(rank, parts.mixer);
  }
  return mixers;
}

}  // namespace

LayerStack::LayerStack(const Rank& rank)
    : rank_(rank),
      mixers_(make_mixers(rank)),
      residual_(rank),
      feed_forward_(rank, residual_),
      normed_(rank.operands(rank.hidden().packed)),
      update_(rank.activations(normed_.width)) {
  if (rank.spec.layer_input_dim > 0) layer_inputs_.emplace(rank, residual_);
}

void LayerStack::begin(const kernels::Matrix& embedding, kernels::StepTokens tokens, int count) {
  residual_.begin(embedding, tokens, normed(count));
  if (layer_inputs_) layer_inputs_->begin(tokens);
}

// A bias comes after the all-reduce, so that it is added once and in the same place for every TP size.
void LayerStack::finish_layer(int layer, kernels::StepTokens tokens, Activations mixed) {
  const Activations normed = normed_.first(mixed.rows);
  const Activations update = update_.first(mixed.rows);
  const MixerLayers& mixer = mixer_of(layer);
  const Linear& output = mixer.output(layer);
  rank_.gemm(
      {.input = mixed, .weights = output.matrix, .slice_ends = mixer.output_slices(), .output = update});
  rank_.all_reduce(update);
  residual_.add(update, output.bias, normed);

  const float* bias = feed_forward_.run(layer, tokens, normed, update);
  residual_.add(update, bias, normed);

  if (!layer_inputs_) return;
  layer_inputs_->run(layer, normed, update);
  residual_.add(update, nullptr, normed);
}

void LayerStack::keep_tokens(const std::int32_t* tokens, int count) {
  residual_.keep(tokens, count);
  if (layer_inputs_) layer_inputs_->keep();
}

}  // namespace baton::model
