#include "model/spec/config_overrides.hpp"

#include <nlohmann/json.hpp>

#include "model/spec/json_file.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

bool has_object(const json& config, const char* key) {
  return config.contains(key) && config[key].is_object();
}

bool is_rope_section(const std::string& key) {
  return key == "rope_scaling" || key == "rope_parameters";
}

// `type` is the older name of `rope_type`, and the override's must win under either name.
void override_rope(json& config, const json& settings) {
  const bool is_older = has_object(config, "rope_scaling") && !config["rope_scaling"].empty();
  json& section = config[is_older ? "rope_scaling" : "rope_parameters"];
  if (section.is_object() && settings.contains("type")) section.erase("rope_type");
  section.merge_patch(settings);
}

void override_key(json& config, const std::string& key, const json& value, Overridden& overridden) {
  overridden.any = true;
  if (is_rope_section(key) && value.is_object()) {
    overridden.rope = true;
    override_rope(config, value);
  } else if (key == "rope_theta" && has_object(config, "rope_parameters")) {
    config["rope_parameters"][key] = value;
  } else {
    config.merge_patch({{key, value}});
  }
}

}  // namespace

Overridden apply_overrides(json& config, std::string_view overrides) {
  const json patch = parse_json_object(overrides, "model.config_overrides");
  Overridden overridden;
  for (const auto& [key, value] : patch.items()) {
    const bool is_nested = has_object(config, "text_config");
    if (is_nested && key == "text_config" && value.is_object()) {
      for (const auto& inner : value.items())
        override_key(config[key], inner.key(), inner.value(), overridden);
      continue;
    }
    const bool is_for_text =
        is_nested && key != "model_type" &&
        (config["text_config"].contains(key) || is_rope_section(key) || key == "rope_theta");
    if (is_for_text) override_key(config["text_config"], key, value, overridden);
    if (!is_for_text || config.contains(key)) override_key(config, key, value, overridden);
  }
  return overridden;
}

}  // namespace baton::model
