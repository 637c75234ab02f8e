// Reads the keys of config.json that belong to the MoE families. Each function needs the spec's layers and
// heads to be set already.
#pragma once

#include "model/spec/config_section.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

void read_qwen3_experts(const Section& config, Spec& spec);
void read_deepseek_v3(const Section& config, Spec& spec);
void read_deepseek_v4(const Section& config, Spec& spec);

}  // namespace baton::model
