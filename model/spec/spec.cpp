#include "model/spec/spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "model/spec/json_file.hpp"
#include "model/spec/moe_specs.hpp"
#include "model/spec/quantization_config.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

constexpr int max_vocab_size = 1 << 24;
constexpr int max_positions = 1 << 28;

enum class Family : std::uint8_t { llama, qwen2, qwen3, qwen3_moe, deepseek_v3, deepseek_v4 };

struct Architecture {
  Family family;
  std::string_view model_type;
  std::string_view class_name;
  int default_context;  // As in transformers.
};

constexpr std::array architectures{
    Architecture{Family::llama, "llama", "LlamaForCausalLM", 2048},
    Architecture{Family::qwen2, "qwen2", "Qwen2ForCausalLM", 32768},
    Architecture{Family::qwen3, "qwen3", "Qwen3ForCausalLM", 32768},
    Architecture{Family::qwen3_moe, "qwen3_moe", "Qwen3MoeForCausalLM", 32768},
    Architecture{Family::deepseek_v3, "deepseek_v3", "DeepseekV3ForCausalLM", 4096},
    Architecture{Family::deepseek_v4, "deepseek_v4", "DeepseekV4ForCausalLM", 1 << 20}};

std::string list_of(std::string_view Architecture::*name) {
  std::string list;
  for (const Architecture& each : architectures)
    list += fmt::format("{}{}", list.empty() ? "" : ", ", each.*name);
  return list;
}

const Architecture& read_architecture(const Section& config) {
  const std::string model_type = config.text("model_type", "");
  const json* classes = config.find("architectures");
  for (const Architecture& architecture : architectures) {
    const bool named = classes != nullptr && *classes == json::array({architecture.class_name});
    if (model_type == architecture.model_type && (named || classes == nullptr)) return architecture;
    if (model_type.empty() && named) return architecture;
    if (named) config.refuse("model_type", "not supported with these architectures");
  }
  if (classes == nullptr)
    config.refuse("model_type", "not supported; baton runs " + list_of(&Architecture::model_type));
  config.refuse("architectures", fmt::format("not supported (model_type {}); baton runs {}",
                                             json(model_type).dump(), list_of(&Architecture::class_name)));
}

void refuse_sliding_window(const Section& config, Family family, const Spec& spec) {
  // Qwen3-MoE has a sliding window in every layer, whatever the keys below say.
  if (family == Family::qwen3_moe && config.flag("use_sliding_window"))
    config.refuse("use_sliding_window", "sliding-window attention is not supported");
  if (const json* types = config.find("layer_types")) {
    for (const json& type : *types) {
      if (type != "full_attention") {
        config.refuse("layer_types", fmt::format("{:.50} is not supported", type.dump()));
      }
    }
    return;
  }
  // Qwen's layers have a sliding window from `max_window_layers` on.
  const json* full_layers = config.find("max_window_layers");
  const bool all_full = full_layers != nullptr && full_layers->is_number() && *full_layers >= spec.layers;
  if (config.flag("use_sliding_window") && !all_full) {
    config.refuse("use_sliding_window", "sliding-window attention is not supported");
  }
}

void refuse_unsupported(const Section& config) {
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.refuse("hidden_act", "only silu is supported");
  if (config.flag("rope_interleaved")) config.refuse("rope_interleaved", "not supported");
  if (!config.flag("is_causal", true)) config.refuse("is_causal", "only causal attention is supported");
  // These give some layers settings of their own, or send transformers to another config.
  for (const char* key : {"per_layer_config", "kv_sharing_modes", "configuration_files"}) {
    if (config.find(key) != nullptr && !config.find(key)->empty()) config.refuse(key, "not supported");
  }
}

void refuse_other_weights(const Section& config, const std::filesystem::path& folder) {
  const std::string name =
      config.word("transformers_weights", {"model.safetensors", "model.safetensors.index.json"});
  if (name != "model.safetensors" && std::filesystem::exists(folder / "model.safetensors"))
    config.refuse("transformers_weights", "baton would read the model.safetensors beside it");
}

// Dual chunk attention gives a query its true distance to every key up to `chunk_size`, as long as those keys
// lie in its own chunk or the one before. Past the original context it also scales the scores.
int exact_dual_chunk_tokens(const Section& chunks) {
  const int size = chunks.count("chunk_size", max_positions);
  const int stride = size - chunks.whole("local_size", 0, size - 1, 0);
  const int original = chunks.whole("original_max_position_embeddings", 0, max_positions, 0);
  return std::min({size, 2 * stride, original > 0 ? original : size});
}

void limit_context(const Section& config, Family family, Spec& spec) {
  const auto limit = [&](ContextLimit cause, int tokens) {
    if (tokens >= spec.max_context) return;
    spec.max_context = tokens;
    spec.context_limit = cause;
  };
  const char* chunks = key_of(ContextLimit::dual_chunk_attention);
  if (config.find(chunks) != nullptr && !config.find(chunks)->empty())
    limit(ContextLimit::dual_chunk_attention, exact_dual_chunk_tokens(config.section(chunks)));

  // Without layer_types, transformers' KV cache drops old keys according to these config keys, even if the
  // model has no such setting.
  const bool has_layer_types = family == Family::qwen2 || family == Family::qwen3 ||
                               family == Family::deepseek_v4 || config.find("layer_types") != nullptr;
  if (has_layer_types) return;
  for (const ContextLimit cause : {ContextLimit::sliding_window, ContextLimit::attention_chunks}) {
    if (family == Family::qwen3_moe && cause == ContextLimit::sliding_window) continue;  // It is turned off.
    limit(cause, config.count(key_of(cause), std::numeric_limits<int>::max(), spec.max_context));
  }
}

void read_shape(const Section& config, const Architecture& architecture, Spec& spec) {
  spec.vocab_size = config.count("vocab_size", max_vocab_size);
  spec.max_context = config.count("max_position_embeddings", max_positions, architecture.default_context);
  spec.layers = config.count("num_hidden_layers", max_layers);
  spec.hidden_size = config.count("hidden_size", max_width);
  spec.heads = config.count("num_attention_heads", max_heads);
}

void read_dense(const Section& config, Family family, Spec& spec) {
  spec.intermediate_size = config.count("intermediate_size", max_width);
  spec.kv_heads = config.count("num_key_value_heads", max_heads, spec.heads);
  if (spec.heads % spec.kv_heads != 0)
    config.refuse("num_key_value_heads", "it must divide num_attention_heads");
  spec.head_dim = config.count("head_dim", kernels::max_head_dim,
                               family == Family::qwen3 ? 128 : spec.hidden_size / spec.heads);
  if (spec.head_dim % 2 != 0) config.refuse("head_dim", "it must be even");
  spec.rope_dim = spec.head_dim;
  spec.qkv_bias = family == Family::qwen2 || config.flag("attention_bias");
  spec.attention_output_bias = family != Family::qwen2 && config.flag("attention_bias");
  spec.mlp_bias = family == Family::llama && config.flag("mlp_bias");
  spec.qk_norm = family == Family::qwen3 || family == Family::qwen3_moe;
}

void refuse_partial_rope(const Section& section) {
  if (section.positive("partial_rotary_factor", 1) != 1)
    section.refuse("partial_rotary_factor", "only 1 is supported");
}

// transformers lets a key of this name at the top of config.json win, and other servers do not.
int read_original_context(const Section& config, const Section& rope, const Spec& spec) {
  constexpr const char* key = "original_max_position_embeddings";
  const int original = rope.count(key, max_positions, config.count(key, max_positions, spec.max_context));
  if (config.count(key, max_positions, original) != original)
    config.refuse(key, fmt::format("the rope scaling has {}; make the two agree", original));
  return original;
}

Llama3RopeScaling read_llama3(const Section& rope, int original_context) {
  const Llama3RopeScaling scaling{rope.positive("factor"), rope.positive("low_freq_factor"),
                                  rope.positive("high_freq_factor"), original_context};
  if (scaling.high_frequency_factor < scaling.low_frequency_factor) {
    rope.refuse("high_freq_factor", "it must not be below low_freq_factor");
  }
  return scaling;
}

YarnScaling read_yarn(const Section& rope, int original_context) {
  if (!rope.flag("truncate", true)) rope.refuse("truncate", "only true is supported");
  YarnScaling yarn{rope.positive("factor"), rope.positive("beta_fast", 32), rope.positive("beta_slow", 1),
                   original_context};
  const auto gain = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(yarn.factor, 1.0));
  };
  const double of_rope = rope.number("mscale", 0);
  const double of_all = rope.number("mscale_all_dim", 0);
  yarn.magnitude =
      rope.positive("attention_factor", of_rope != 0 && of_all != 0 ? gain(of_rope) / gain(of_all) : gain(1));
  yarn.score_factor = gain(of_all) * gain(of_all);
  return yarn;
}

// DeepSeek-V4 takes its two thetas from the top of config.json, and does not scale RoPE's magnitude.
void refuse_other_v4_rope(const Section& rope, const Spec& spec) {
  if (rope.positive("rope_theta", spec.rope_theta) != spec.rope_theta)
    rope.refuse("rope_theta", "it must equal the rope_theta at the top of config.json");
  if (rope.positive("attention_factor", 1) != 1) rope.refuse("attention_factor", "only 1 is supported");
}

void read_rope_section(const Section& config, const char* key, Spec& spec) {
  const Section rope = config.section(key);
  for (const json& value : *config.find(key)) {
    if (value.is_object()) config.refuse(key, "settings for each kind of layer are not supported");
  }
  const bool is_mla = spec.attention != AttentionKind::gqa;
  if (spec.attention == AttentionKind::compressed) refuse_other_v4_rope(rope, spec);
  refuse_partial_rope(rope);
  spec.rope_theta = rope.positive("rope_theta", spec.rope_theta);
  const char* type_key = rope.find("rope_type") != nullptr ? "rope_type" : "type";
  if (rope.word(type_key, {"default", is_mla ? "yarn" : "llama3"}) == "default") return;
  const int original = read_original_context(config, rope, spec);
  spec.rope_scaling = is_mla ? RopeScaling(read_yarn(rope, original)) : read_llama3(rope, original);
}

// transformers 5 writes `rope_parameters`; before, there were `rope_theta` and `rope_scaling`.
void read_rope(const Section& config, Spec& spec) {
  if (spec.attention != AttentionKind::compressed) refuse_partial_rope(config);
  spec.rope_theta = config.positive("rope_theta", 10000);
  const auto has = [&](const char* key) {
    return config.find(key) != nullptr && *config.find(key) != json::object();
  };
  Spec newer = spec;
  if (has("rope_parameters")) read_rope_section(config, "rope_parameters", newer);
  if (!has("rope_scaling")) {
    spec = newer;
    return;
  }
  read_rope_section(config, "rope_scaling", spec);
  // If a config has both, transformers ignores all of rope_parameters, which the config's author cannot have
  // meant.
  const auto is_scaled = [](const Spec& read) {
    return !std::holds_alternative<std::monostate>(read.rope_scaling);
  };
  if (has("rope_parameters") &&
      (newer.rope_theta != spec.rope_theta || (is_scaled(newer) && !is_scaled(spec))))
    config.refuse("rope_scaling",
                  "it disagrees with rope_parameters; put all of RoPE's settings in one of them");
}

kernels::Dtype read_dtype(const Section& config) {
  const std::string name = config.text(config.find("dtype") != nullptr ? "dtype" : "torch_dtype", "float32");
  if (name == "bfloat16") return kernels::Dtype::bf16;
  return name == "float16" ? kernels::Dtype::f16 : kernels::Dtype::f32;
}

}  // namespace

Spec read_spec(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "config.json";
  const json object = read_json_object(file);
  const Section config(object, file.string() + ": ");
  const Architecture& architecture = read_architecture(config);
  const Family family = architecture.family;
  refuse_unsupported(config);
  refuse_other_weights(config, folder);

  Spec spec;
  read_shape(config, architecture, spec);
  if (family != Family::deepseek_v4) refuse_sliding_window(config, family, spec);
  if (family == Family::deepseek_v4) {
    read_deepseek_v4(config, spec);
  } else if (family == Family::deepseek_v3) {
    read_deepseek_v3(config, spec);
  } else {
    read_dense(config, family, spec);
  }
  if (family == Family::qwen3_moe) read_qwen3_experts(config, spec);
  read_rope(config, spec);
  limit_context(config, family, spec);
  spec.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  spec.tied_embeddings = config.flag("tie_word_embeddings");
  spec.weight_dtype = read_dtype(config);
  spec.formats = read_weight_formats(config, folder, spec);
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

std::string embedding_module(const Spec& spec) {
  return spec.attention == AttentionKind::compressed ? "embed" : "model.embed_tokens";
}

std::string head_module(const Spec& spec) {
  return spec.attention == AttentionKind::compressed ? "head" : "lm_head";
}

}  // namespace baton::model
