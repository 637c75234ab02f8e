#include "model/weights/checkpoint_fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "model/weights/draft_head_fit.hpp"
#include "model/weights/formats_fit.hpp"
#include "model/weights/quantized_tensors.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::model {
namespace {

// The two tensors' types may differ. A NaN equals nothing, so an LM head that has a NaN counts as untied, and
// is refused when it is packed.
bool have_same_values(const Checkpoint& checkpoint, const Spec& spec, const std::string& first,
                      const std::string& second) {
  constexpr std::uint64_t piece_elements = 1 << 16;
  WantedTensor wanted{
      first,
      {static_cast<std::uint64_t>(spec.vocab_size), static_cast<std::uint64_t>(spec.hidden_size)},
      {Stored::bf16, Stored::f16, Stored::f32}};
  const Checkpoint::Tensor left = checkpoint.find(wanted);
  wanted.name = second;
  const Checkpoint::Tensor right = checkpoint.find(wanted);

  std::vector<std::byte> left_bytes;
  std::vector<std::byte> right_bytes;
  const auto values_of = [](Stored type, const std::vector<std::byte>& bytes) {
    std::vector<float> values(bytes.size() / stored_bytes(type));
    kernels::load_elements(dtype_of(type), bytes.data(), values);
    return values;
  };
  for (std::uint64_t at = 0; at < wanted.elements(); at += piece_elements) {
    const std::uint64_t count = std::min(piece_elements, wanted.elements() - at);
    left_bytes.resize(count * stored_bytes(left.type));
    right_bytes.resize(count * stored_bytes(right.type));
    checkpoint.read(left, at * stored_bytes(left.type), left_bytes);
    checkpoint.read(right, at * stored_bytes(right.type), right_bytes);
    if (left.type == right.type && left_bytes == right_bytes) continue;
    if (values_of(left.type, left_bytes) != values_of(right.type, right_bytes)) return false;
  }
  return true;
}

// transformers gives every layer of DeepSeek-V4 a shared expert, whatever n_shared_experts says.
void refuse_unused_shared_expert(const Spec& spec, const Checkpoint& checkpoint) {
  if (!spec.has(Mixer::compressed) || spec.moe.shared_width > 0) return;
  if (!checkpoint.has("layers.0.ffn.shared_experts.w1.weight")) return;
  throw std::runtime_error(
      fmt::format("{}: n_shared_experts is 0 in config.json, but the checkpoint has a shared expert",
                  checkpoint.folder().string()));
}

// MTP (draft) layers follow the model's own layers, or have a prefix. Old checkpoints also hold RoPE's
// frequencies. Gemma 4's hold KV projections for the layers that share another layer's KV.
bool is_expected_extra(const Spec& spec, const std::string& name) {
  const bool is_draft =
      name.starts_with("mtp.") || (spec.has_mla() && name.starts_with(layer_prefix(spec, spec.layers)));
  constexpr std::array towers{"model.visual.", "model.vision_tower.", "model.embed_vision.",
                              "model.audio_tower.", "model.embed_audio."};
  if (std::ranges::any_of(towers, [&](const char* tower) { return name.starts_with(tower); })) return true;
  for (int layer = 0; layer < spec.layers; ++layer) {
    if (spec.parts[layer].shares && name.starts_with(layer_prefix(spec, layer) + "self_attn.")) return true;
  }
  return is_draft || name.ends_with("rotary_emb.inv_freq") || name == head_module(spec) + ".weight";
}

void warn_of_unused_tensors(const Spec& spec, const Checkpoint& checkpoint,
                            std::vector<std::string>& warnings) {
  std::set<std::string> used;
  for (const WantedTensor& tensor : weight_layout(spec).tensors()) used.insert(tensor.name);
  std::vector<std::string> unused = checkpoint.names();
  std::erase_if(unused, [&](const std::string& name) {
    return used.contains(name) || is_expected_extra(spec, name) || is_unneeded_by_quantization(name);
  });
  if (unused.empty()) return;
  warnings.push_back(
      fmt::format("config.json has no use for {} of the checkpoint's tensors, such as {:.200}, so they are "
                  "left out, as transformers leaves them out",
                  unused.size(), nlohmann::json(unused.front()).dump()));
}

Spec fit_model(Spec spec, const Checkpoint& checkpoint, std::vector<std::string>* warnings) {
  refuse_unused_shared_expert(spec, checkpoint);
  // A language model that was saved without its towers may have either prefix.
  if (checkpoint.has("model.language_model.norm.weight")) spec.names = TensorNames::language_model;
  if (checkpoint.has("model.norm.weight") && spec.names == TensorNames::language_model)
    spec.names = TensorNames::transformers;
  spec.formats = fit_formats(spec, checkpoint);
  if (spec.formats.of(head_module(spec)).is_quantized()) spec.tied_embeddings = false;
  const std::string embedding = embedding_module(spec) + ".weight";
  const std::string head = head_module(spec) + ".weight";
  if (spec.tied_embeddings && checkpoint.has(head)) {
    spec.has_only_head = !checkpoint.has(embedding);
    spec.tied_embeddings = spec.has_only_head || have_same_values(checkpoint, spec, embedding, head);
    if (!spec.tied_embeddings && warnings != nullptr) {
      warnings->push_back(fmt::format(
          "tie_word_embeddings is true, but {} differs from {}, so they are not tied", head, embedding));
    }
  }
  if (warnings != nullptr) warn_of_unused_tensors(spec, checkpoint, *warnings);
  return spec;
}

}  // namespace

Spec fit_to_checkpoint(const Spec& spec, const Checkpoint& checkpoint, std::vector<std::string>* warnings) {
  const Spec fitted = fit_model(without_draft_head(spec), checkpoint, warnings);
  return spec.has_draft_head() ? fit_draft_head(fitted, spec, checkpoint, warnings) : fitted;
}

}  // namespace baton::model
