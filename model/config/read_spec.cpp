#include "model/config/read_spec.hpp"

#include <nlohmann/json.hpp>
#include <string>

#include "model/config/config_overrides.hpp"
#include "model/config/families/families.hpp"
#include "model/config/quantization_config.hpp"
#include "model/spec/context_limits.hpp"
#include "model/spec/json_file.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

constexpr int max_vocab_size = 1 << 24;

void refuse_unsupported(const Section& config) {
  if (config.flag("rope_interleaved")) config.refuse("rope_interleaved", "not supported");
  if (!config.flag("is_causal", true)) config.refuse("is_causal", "only causal attention is supported");
  config.refuse_if_set("kv_sharing_modes");
  config.refuse_if_set("configuration_files");  // It sends transformers to another config.
}

void read_shape(const Section& config, const Family& family, Spec& spec) {
  spec.vocab_size = config.count("vocab_size", max_vocab_size);
  spec.max_context = config.count("max_position_embeddings", max_positions, family.default_context);
  spec.layers = config.count("num_hidden_layers", max_layers);
  spec.hidden_size = config.count("hidden_size", max_width);
  spec.heads = config.count("num_attention_heads", max_heads);
  spec.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", family.default_norm_epsilon));
}

void refuse_other_weights(const Section& config, const std::filesystem::path& folder) {
  const std::string name =
      config.word("transformers_weights", {"model.safetensors", "model.safetensors.index.json"});
  if (name != "model.safetensors" && std::filesystem::exists(folder / "model.safetensors"))
    config.refuse("transformers_weights", "baton would read the model.safetensors beside it");
}

kernels::Dtype read_dtype(const Section& config, kernels::Dtype fallback) {
  const std::string name = config.text(config.find("dtype") != nullptr ? "dtype" : "torch_dtype", "");
  if (name.empty()) return fallback;
  if (name == "bfloat16") return kernels::Dtype::bf16;
  return name == "float16" ? kernels::Dtype::f16 : kernels::Dtype::f32;
}

}  // namespace

Spec read_spec(const std::filesystem::path& folder, std::string_view overrides) {
  const std::filesystem::path file = folder / "config.json";
  json object = read_json_object(file);
  const Overridden overridden = apply_overrides(object, overrides);
  Section::Keys read_keys;
  const Section config(object, file.string() + (overridden.any ? " with model.config_overrides: " : ": "),
                       &read_keys);
  const Family& family = family_of(config);
  const bool is_nested = family.may_have_towers && config.find("text_config") != nullptr;
  const Section text = is_nested ? config.section("text_config") : config;
  refuse_unsupported(config);
  refuse_unsupported(text);
  refuse_other_weights(config, folder);

  Spec spec;
  if (is_nested) spec.names = TensorNames::language_model;
  read_shape(text, family, spec);
  family.read(text, spec);
  if (!family.ships_with_yarn || overridden.rope) extend_context_by_yarn(spec);
  limit_to_dual_chunks(text, spec);
  for (const ContextLimit cause : family.dropping_keys) limit_to_dropped_keys(text, cause, spec);
  spec.tied_embeddings =
      config.flag("tie_word_embeddings", text.flag("tie_word_embeddings", spec.tied_embeddings));
  spec.weight_dtype = read_dtype(text, read_dtype(config, spec.weight_dtype));
  spec.formats = read_weight_formats(config, folder, spec);
  refuse_unread_overrides(overridden, read_keys);
  return spec;
}

}  // namespace baton::model
