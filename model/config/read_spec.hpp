// Reads a model's Spec from the config.json in its folder.
#pragma once

#include <filesystem>
#include <string_view>

#include "model/spec/spec.hpp"

namespace baton::model {

// Throws std::runtime_error, naming the key, for a config that is malformed or asks for a feature that baton
// lacks. `overrides` is a JSON object whose keys replace those of config.json: see config_overrides.hpp.
Spec read_spec(const std::filesystem::path& folder, std::string_view overrides = "{}");

}  // namespace baton::model
