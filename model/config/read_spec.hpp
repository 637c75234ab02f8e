// Reads a model's Spec from the config.json in its folder.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "model/spec/spec.hpp"

namespace baton::model {

// Throws std::runtime_error, naming the key, for a config that is malformed or asks for a feature that baton
// lacks. `overrides` is a JSON object whose keys replace those of config.json: see config_overrides.hpp.
Spec read_spec(const std::filesystem::path& folder, std::string_view overrides = "{}");

// Adds the draft head that config.json declares, if any, to what read_spec() gave for the same arguments. If
// baton cannot run that head, the spec stays as it is and `warnings` gets the reason. Whether the checkpoint
// holds the head is for fit_to_checkpoint() to find.
Spec with_draft_head(const Spec& spec, const std::filesystem::path& folder, std::string_view overrides = "{}",
                     std::vector<std::string>* warnings = nullptr);

}  // namespace baton::model
