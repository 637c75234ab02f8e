// Decides each module's format from `quantization_config` in config.json, or from hf_quant_config.json.
#pragma once

#include <filesystem>

#include "model/spec/config_section.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

// `config` is the top of config.json. All the rest of `spec` must have been read, since it decides which
// modules there are. Throws std::runtime_error, naming the key, for a format that baton lacks.
WeightFormats read_weight_formats(const Section& config, const std::filesystem::path& folder,
                                  const Spec& spec);

}  // namespace baton::model
