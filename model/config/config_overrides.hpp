// Applies `model.config_overrides` to a model's config.json.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <string_view>

namespace baton::model {

struct Overridden {
  bool any = false;
  bool rope = false;
  std::set<std::string> new_keys;  // Those that config.json did not have.
};

// `overrides` is a JSON merge patch: objects are merged key by key, and null removes a key. So that an
// override from a model card works on any save of the model, a key that `text_config` has goes there, and
// RoPE's settings go to the section that the config uses, whether the override says `rope_scaling` or
// `rope_parameters`.
Overridden apply_overrides(nlohmann::json& config, std::string_view overrides);

// A new key that nothing read is most likely misspelled.
void refuse_unread_overrides(const Overridden& overridden, const std::set<std::string>& read_keys);

}  // namespace baton::model
