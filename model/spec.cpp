#include "model/spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

#include "model/json_file.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

// Far above any real model, and low enough that no size derived from them overflows.
constexpr int max_layers = 1 << 10;
constexpr int max_heads = 1 << 10;
constexpr int max_head_dim = 1 << 10;
constexpr int max_width = 1 << 20;
constexpr int max_vocab_size = 1 << 24;
constexpr int max_positions = 1 << 28;

enum class Family : std::uint8_t { llama, qwen2, qwen3 };

struct Architecture {
  Family family;
  std::string_view model_type;
  std::string_view class_name;
  int default_context;  // As in transformers.
};

constexpr std::array architectures{Architecture{Family::llama, "llama", "LlamaForCausalLM", 2048},
                                   Architecture{Family::qwen2, "qwen2", "Qwen2ForCausalLM", 32768},
                                   Architecture{Family::qwen3, "qwen3", "Qwen3ForCausalLM", 32768}};

// An object of config.json. A key that is null counts as absent.
class Section {
 public:
  Section(const json& object, std::string prefix) : object_(object), prefix_(std::move(prefix)) {}

  const json* find(const char* key) const {
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
  }

  [[noreturn]] void refuse(const char* key, std::string_view why) const {
    const json* value = find(key);
    if (value == nullptr) throw std::runtime_error(fmt::format("{}{} is missing", prefix_, key));
    throw std::runtime_error(fmt::format("{}{} is {:.200}: {}", prefix_, key, value->dump(), why));
  }

  Section section(const char* key) const {
    if (!find(key)->is_object()) refuse(key, "expected an object");
    return {*find(key), fmt::format("{}{}.", prefix_, key)};
  }

  int count(const char* key, int most, std::optional<int> fallback = {}) const {
    const json* value = find(key);
    if (value == nullptr && fallback && *fallback >= 1 && *fallback <= most) return *fallback;
    if (value == nullptr || !value->is_number_integer() || value->get<double>() < 1 ||
        value->get<double>() > most) {
      refuse(key, fmt::format("expected a whole number from 1 to {}", most));
    }
    return value->get<int>();
  }

  double positive(const char* key, std::optional<double> fallback = {}) const {
    const json* value = find(key);
    if (value == nullptr && fallback) return *fallback;
    if (value == nullptr || !value->is_number() || value->get<double>() <= 0)
      refuse(key, "expected a positive number");
    return value->get<double>();
  }

  bool flag(const char* key) const {
    const json* value = find(key);
    if (value != nullptr && !value->is_boolean()) refuse(key, "expected true or false");
    return value != nullptr && value->get<bool>();
  }

  std::string text(const char* key, const char* fallback) const {
    const json* value = find(key);
    if (value != nullptr && !value->is_string()) refuse(key, "expected a string");
    return value != nullptr ? value->get<std::string>() : fallback;
  }

 private:
  const json& object_;
  std::string prefix_;
};

const Architecture& read_architecture(const Section& config) {
  const std::string model_type = config.text("model_type", "");
  const json* classes = config.find("architectures");
  for (const Architecture& architecture : architectures) {
    const bool named = classes != nullptr && *classes == json::array({architecture.class_name});
    if (model_type == architecture.model_type && (named || classes == nullptr)) return architecture;
    if (model_type.empty() && named) return architecture;
    if (named) config.refuse("model_type", "not supported with these architectures");
  }
  if (classes == nullptr) config.refuse("model_type", "not supported; baton runs llama, qwen2 and qwen3");
  config.refuse(
      "architectures",
      fmt::format("not supported (model_type {}); baton runs LlamaForCausalLM, Qwen2ForCausalLM and "
                  "Qwen3ForCausalLM",
                  json(model_type).dump()));
}

void refuse_sliding_window(const Section& config, const Spec& spec) {
  if (const json* types = config.find("layer_types")) {
    for (const json& type : *types) {
      if (type != "full_attention") {
        config.refuse("layer_types", fmt::format("{:.50} is not supported", type.dump()));
      }
    }
    return;
  }
  // Qwen's layers slide from `max_window_layers` on.
  const json* full_layers = config.find("max_window_layers");
  const bool all_full = full_layers != nullptr && full_layers->is_number() && *full_layers >= spec.layers;
  if (config.flag("use_sliding_window") && !all_full) {
    config.refuse("use_sliding_window", "sliding-window attention is not supported");
  }
}

void refuse_unsupported(const Section& config) {
  if (config.find("quantization_config") != nullptr) {
    config.refuse("quantization_config", "quantized checkpoints are not supported");
  }
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.refuse("hidden_act", "only silu is supported");
  if (config.flag("rope_interleaved")) config.refuse("rope_interleaved", "not supported");
}

void read_shape(const Section& config, const Architecture& architecture, Spec& spec) {
  spec.vocab_size = config.count("vocab_size", max_vocab_size);
  spec.max_context = config.count("max_position_embeddings", max_positions, architecture.default_context);
  spec.layers = config.count("num_hidden_layers", max_layers);
  spec.hidden_size = config.count("hidden_size", max_width);
  spec.intermediate_size = config.count("intermediate_size", max_width);
  spec.heads = config.count("num_attention_heads", max_heads);
  spec.kv_heads = config.count("num_key_value_heads", max_heads, spec.heads);
  if (spec.heads % spec.kv_heads != 0)
    config.refuse("num_key_value_heads", "it must divide num_attention_heads");
  const int default_head_dim = architecture.family == Family::qwen3 ? 128 : spec.hidden_size / spec.heads;
  spec.head_dim = config.count("head_dim", max_head_dim, default_head_dim);
  if (spec.head_dim % 2 != 0) config.refuse("head_dim", "it must be even");
}

void refuse_partial_rotation(const Section& section) {
  if (section.positive("partial_rotary_factor", 1) != 1)
    section.refuse("partial_rotary_factor", "only 1 is supported");
}

// transformers 5 writes `rope_parameters`; before, there were `rope_theta` and `rope_scaling`.
void read_rope(const Section& config, Spec& spec) {
  refuse_partial_rotation(config);
  spec.rope_theta = config.positive("rope_theta", 10000);
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    if (config.find(key) == nullptr) continue;
    const Section rope = config.section(key);
    refuse_partial_rotation(rope);
    spec.rope_theta = rope.positive("rope_theta", spec.rope_theta);
    const char* type_key = rope.find("rope_type") != nullptr ? "rope_type" : "type";
    const std::string type = rope.text(type_key, "default");
    if (type == "default") continue;
    if (type != "llama3") rope.refuse(type_key, "only default and llama3 are supported");
    spec.rope_scaling = {rope.positive("factor"), rope.positive("low_freq_factor"),
                         rope.positive("high_freq_factor"),
                         rope.count("original_max_position_embeddings", max_positions)};
    if (spec.rope_scaling->high_frequency_factor < spec.rope_scaling->low_frequency_factor) {
      rope.refuse("high_freq_factor", "it must not be below low_freq_factor");
    }
  }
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

  Spec spec;
  read_shape(config, architecture, spec);
  refuse_sliding_window(config, spec);
  read_rope(config, spec);
  spec.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  spec.qkv_bias = family == Family::qwen2 || config.flag("attention_bias");
  spec.attention_output_bias = family != Family::qwen2 && config.flag("attention_bias");
  spec.mlp_bias = family == Family::llama && config.flag("mlp_bias");
  spec.qk_norm = family == Family::qwen3;
  spec.tied_embeddings = config.flag("tie_word_embeddings");
  spec.weight_dtype = read_dtype(config);
  return spec;
}

}  // namespace baton::model
