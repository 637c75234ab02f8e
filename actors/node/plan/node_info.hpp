// What a node tells the roster of itself, with the facts that all nodes must share.
#pragma once

#include <filesystem>

#include "config/config.hpp"
#include "messages/supervision.pb.h"
#include "model/spec/spec.hpp"

namespace baton::cli {

// Reads the whole checkpoint, unless the config has no [[node]].
msg::NodeCard make_node_info(const config::Config& config, const std::filesystem::path& model_folder,
                             const model::Spec& spec, int context_length);

}  // namespace baton::cli
