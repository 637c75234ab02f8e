// The table of model families. Each has a function that reads the keys of config.json that are its own.
#pragma once

#include <string_view>
#include <vector>

#include "model/spec/config_section.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

struct Family {
  std::string_view model_type;
  std::string_view class_name;
  // Names each layer's parts, and sets their sizes. The spec has its layers, heads and other sizes that all
  // families share.
  void (*read)(const Section& config, Spec& spec);
  int default_context = 0;  // The defaults are those of transformers.
  double default_norm_epsilon = 1e-6;
  bool may_have_towers = false;  // For vision or audio. The language model's keys are then in `text_config`.
  bool ships_with_yarn = false;
  std::vector<ContextLimit> dropping_keys;  // See limit_to_dropped_keys().
  void (*read_draft_head)(const Section& config, Spec& spec) = nullptr;
};

// Throws std::runtime_error if baton runs no such family.
const Family& family_of(const Section& config);

void read_llama(const Section& config, Spec& spec);
void read_qwen2(const Section& config, Spec& spec);
void read_qwen3(const Section& config, Spec& spec);
void read_qwen3_moe(const Section& config, Spec& spec);
void read_qwen3_5(const Section& config, Spec& spec);
void read_qwen3_5_moe(const Section& config, Spec& spec);
void read_gpt_oss(const Section& config, Spec& spec);
void read_gemma4(const Section& config, Spec& spec);
void read_deepseek_v3(const Section& config, Spec& spec);
void read_deepseek_v32(const Section& config, Spec& spec);
void read_glm5(const Section& config, Spec& spec);
void read_deepseek_v4(const Section& config, Spec& spec);

// Each adds the draft head that config.json declares, if any, to a spec that is otherwise complete.
void read_v3_draft_head(const Section& config, Spec& spec);  // Also for V3.2 and GLM-5.
void read_qwen3_5_draft_head(const Section& config, Spec& spec);
void read_v4_draft_head(const Section& config, Spec& spec);

}  // namespace baton::model
