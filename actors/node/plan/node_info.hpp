// Builds the description that a node gives the roster: its name, its version, and the facts on which all
// nodes must agree.
#pragma once

#include <filesystem>

#include "config/config.hpp"
#include "messages/supervision.pb.h"
#include "model/spec/spec.hpp"

namespace baton::cli {

// `model.config_overrides` without its formatting, or nothing if it sets no key.
std::string overrides_fact(const config::Config& config);

// Reads the whole checkpoint, unless the config has no [[node]].
msg::NodeCard make_node_info(const config::Config& config, const std::filesystem::path& model_folder,
                             const model::Spec& spec, int context_length);

}  // namespace baton::cli
