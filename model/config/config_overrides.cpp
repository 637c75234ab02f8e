#include "model/config/config_overrides.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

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
  const bool is_unscaled = section.value("rope_type", section.value("type", json("default"))) == "default";
  if (is_unscaled && settings.contains("factor") && section.contains("factor"))
    throw std::runtime_error(
        "model.config_overrides: RoPE's factor has no effect without a rope_type, such as yarn");
}

void override_key(json& config, const std::string& key, const json& value, Overridden& overridden) {
  overridden.any = true;
  if (!config.contains(key) && !value.is_null() && !is_rope_section(key) && key != "rope_theta")
    overridden.new_keys.insert(key);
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
    // A key that neither object has goes to both, since it is not known yet where it is read.
    const bool is_in_text =
        is_nested && key != "model_type" &&
        (config["text_config"].contains(key) || is_rope_section(key) || key == "rope_theta");
    const bool is_new = is_nested && !is_in_text && !config.contains(key);
    if (is_in_text || is_new) override_key(config["text_config"], key, value, overridden);
    if (!is_in_text || config.contains(key)) override_key(config, key, value, overridden);
  }
  return overridden;
}

void refuse_unread_overrides(const Overridden& overridden, const std::set<std::string>& read_keys) {
  for (const std::string& key : overridden.new_keys) {
    if (read_keys.contains(key)) continue;
    throw std::runtime_error(fmt::format(
        "model.config_overrides: {:.200} is not in config.json, and baton does not read it for this model",
        json(key).dump()));
  }
}

}  // namespace baton::model
