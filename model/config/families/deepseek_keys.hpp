// Reads the keys of config.json that all of DeepSeek's architectures have.
#pragma once

#include "model/config/families/shared_keys.hpp"

namespace baton::model {

void read_deepseek_experts(const Section& config, kernels::Scoring scoring, MoeSpec& experts);
void read_latent_rows(const Section& config, Spec& spec);
// These two come after read_latent_rows().
void read_mla_rope(const Section& config, Spec& spec);
void read_indexer(const Section& config, Spec& spec);

}  // namespace baton::model
