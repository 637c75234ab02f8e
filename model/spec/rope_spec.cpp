#include "model/spec/rope_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

namespace baton::model {
namespace {

using nlohmann::json;

// transformers 5 writes the first. If a config has both, the second wins.
constexpr std::array section_keys{"rope_parameters", "rope_scaling"};

bool has_section(const Section& config, const char* key) {
  return config.find(key) != nullptr && *config.find(key) != json::object();
}

// transformers lets a key of this name at the top of config.json win, and other servers do not.
int read_original_context(const Section& config, const Section& rope, int max_context) {
  constexpr const char* key = "original_max_position_embeddings";
  const int original = rope.count(key, max_positions, config.count(key, max_positions, max_context));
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
  yarn.truncates = rope.flag("truncate", true);
  return yarn;
}

RopeSpec read_flat_section(const Section& config, const char* key, const RopeSpec& defaults,
                           int max_context) {
  if (!has_section(config, key)) return defaults;
  const Section rope = config.section(key);
  for (const json& value : *config.find(key)) {
    if (value.is_object()) config.refuse(key, "settings for each kind of layer are not supported");
  }
  return read_rope_section(config, rope, defaults, max_context);
}

bool is_scaled(const RopeSpec& rope) {
  return !std::holds_alternative<std::monostate>(rope.scaling);
}

void require_whole_heads(const Section& section) {
  if (section.positive("partial_rotary_factor", 1) != 1)
    section.refuse("partial_rotary_factor", "only 1 is supported");
}

}  // namespace

RopeSpec read_rope_section(const Section& config, const Section& rope, RopeSpec defaults, int max_context) {
  defaults.theta = rope.positive("rope_theta", defaults.theta);
  defaults.scaling = {};
  const char* type_key = rope.find("rope_type") != nullptr ? "rope_type" : "type";
  const std::string type = rope.word(type_key, {"default", "llama3", "yarn"});
  if (type == "default") return defaults;
  const int original = read_original_context(config, rope, max_context);
  defaults.scaling = type == "yarn" ? RopeScaling(read_yarn(rope, original)) : read_llama3(rope, original);
  return defaults;
}

RopeSpec read_rope(const Section& config, const RopeSpec& defaults, int max_context) {
  RopeSpec top = defaults;
  top.theta = config.positive("rope_theta", defaults.theta);
  const RopeSpec newer = read_flat_section(config, "rope_parameters", top, max_context);
  if (!has_section(config, "rope_scaling")) return newer;
  const RopeSpec older = read_flat_section(config, "rope_scaling", top, max_context);
  // If a config has both, transformers ignores all of rope_parameters, which the config's author cannot have
  // meant.
  if (has_section(config, "rope_parameters") &&
      (newer.theta != older.theta || (is_scaled(newer) && !is_scaled(older)))) {
    config.refuse("rope_scaling",
                  "it disagrees with rope_parameters; put all of RoPE's settings in one of them");
  }
  return older;
}

double read_rotary_share(const Section& config, double fallback) {
  double share = config.positive("partial_rotary_factor", fallback);
  for (const char* key : section_keys) {
    if (has_section(config, key)) share = config.section(key).positive("partial_rotary_factor", share);
  }
  return share;
}

void refuse_partial_rope(const Section& config, bool also_at_top) {
  if (also_at_top) require_whole_heads(config);
  for (const char* key : section_keys) {
    if (has_section(config, key)) require_whole_heads(config.section(key));
  }
}

}  // namespace baton::model
