#include "model/config/read_spec.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "model/config/config_overrides.hpp"
#include "model/config/families/families.hpp"
#include "model/config/quantization_config.hpp"
#include "model/spec/context_limits.hpp"
#include "model/spec/json_file.hpp"
#include "model/weights/draft_head_fit.hpp"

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

// Reads the head's keys only so that an override may add them. A bad value is for with_draft_head() to
// report.
void note_draft_head_keys(const Section& config, const Family& family, Spec spec) {
  try {
    if (family.read_draft_head != nullptr) family.read_draft_head(config, spec);
  } catch (const std::runtime_error&) {
    return;
  }
}

// config.json with the overrides applied.
struct ConfigFile {
  ConfigFile(const std::filesystem::path& file, std::string_view overrides)
      : object(read_json_object(file)),
        overridden(apply_overrides(object, overrides)),
        top(object, file.string() + (overridden.any ? " with model.config_overrides: " : ": "), &read_keys),
        family(family_of(top)),
        is_nested(family.may_have_towers && top.find("text_config") != nullptr),
        text(is_nested ? top.section("text_config") : top) {}

  json object;
  Overridden overridden;
  Section::Keys read_keys;
  Section top;
  const Family& family;
  bool is_nested;
  Section text;  // The language model's keys.
};

}  // namespace

Spec read_spec(const std::filesystem::path& folder, std::string_view overrides) {
  ConfigFile file(folder / "config.json", overrides);
  const auto& [object, overridden, read_keys, config, family, is_nested, text] = file;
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
  note_draft_head_keys(text, family, spec);
  refuse_unread_overrides(overridden, read_keys);
  return spec;
}

Spec with_draft_head(const Spec& spec, const std::filesystem::path& folder, std::string_view overrides,
                     std::vector<std::string>* warnings) {
  ConfigFile file(folder / "config.json", overrides);
  if (file.family.read_draft_head == nullptr) return spec;
  try {
    Spec extended = spec;
    file.family.read_draft_head(file.text, extended);
    if (!extended.has_draft_head()) return spec;
    extended.formats = {};
    extended.formats = read_weight_formats(file.top, folder, extended);
    return extended;
  } catch (const std::runtime_error& error) {
    if (warnings != nullptr) warnings->push_back(draft_head_warning(error.what()));
    return spec;
  }
}

}  // namespace baton::model
