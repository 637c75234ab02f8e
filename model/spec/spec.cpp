#include "model/spec/spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

namespace baton::model {

bool Spec::has(Mixer mixer) const {
  return std::ranges::count(all_parts(), mixer, &LayerParts::mixer) > 0;
}

bool Spec::has(FeedForward mlp) const {
  return std::ranges::count(all_parts(), mlp, &LayerParts::mlp) > 0;
}

std::vector<int> Spec::layers_with(Mixer mixer) const {
  std::vector<int> found;
  for (int layer = 0; layer < all_layers(); ++layer) {
    if (parts[layer].mixer == mixer) found.push_back(layer);
  }
  return found;
}

int Spec::unshared_layers(Mixer mixer) const {
  const auto counts = [&](const LayerParts& layer) { return layer.mixer == mixer && !layer.shares; };
  return static_cast<int>(std::ranges::count_if(all_parts(), counts));
}

Spec without_draft_head(Spec spec) {
  std::ranges::fill(std::span(spec.parts).subspan(spec.layers, spec.draft_head.layers), LayerParts{});
  spec.draft_head = {};
  return spec;
}

Quantization quantization_named(const std::string& name) {
  if (name == "int8") return Quantization::int8;
  if (name == "int4") return Quantization::int4;
  if (name == "none") return Quantization::none;
  throw std::runtime_error("there is no quantization " + name + "; there are none, int8 and int4");
}

const char* key_of(ContextLimit limit) {
  constexpr std::array keys{"max_position_embeddings", "dual_chunk_attention_config", "sliding_window",
                            "attention_chunk_size"};
  return keys[static_cast<int>(limit)];
}

std::string model_prefix(const Spec& spec) {
  if (spec.names == TensorNames::deepseek) return "";
  return spec.names == TensorNames::language_model ? "model.language_model." : "model.";
}

std::string layer_prefix(const Spec& spec, int layer) {
  const DraftHeadNames names = spec.draft_head.names;
  if (layer < spec.layers || names == DraftHeadNames::after_layers)
    return fmt::format("{}layers.{}.", model_prefix(spec), layer);
  return fmt::format("mtp.{}{}.", names == DraftHeadNames::qwen ? "layers." : "", layer - spec.layers);
}

std::string draft_head_prefix(const Spec& spec) {
  return spec.draft_head.names == DraftHeadNames::after_layers ? layer_prefix(spec, spec.layers) : "mtp.";
}

std::string embedding_module(const Spec& spec) {
  return spec.names == TensorNames::deepseek ? "embed" : model_prefix(spec) + "embed_tokens";
}

std::string head_module(const Spec& spec) {
  return spec.names == TensorNames::deepseek ? "head" : "lm_head";
}

}  // namespace baton::model
