// The keys of config.json that belong to the families with experts. Each needs the spec's layers and heads.
#pragma once

#include "model/spec/config_section.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

void read_qwen3_experts(const Section& config, Spec& spec);
void read_deepseek_v3(const Section& config, Spec& spec);
void read_deepseek_v4(const Section& config, Spec& spec);

}  // namespace baton::model
