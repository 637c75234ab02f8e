// Applies `model.config_overrides` to a model's config.json.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace baton::model {

struct Overridden {
  bool any = false;
  bool rope = false;
};

// `overrides` is a JSON merge patch: objects are merged key by key, and null removes a key. So that an
// override from a model card works on any save of the model, a key that `text_config` has goes there, and
// RoPE's settings go to the section that the config uses, whether the override says `rope_scaling` or
// `rope_parameters`.
Overridden apply_overrides(nlohmann::json& config, std::string_view overrides);

}  // namespace baton::model
