#include "model/config/families/families.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace baton::model {
namespace {

using nlohmann::json;

const std::vector<Family>& families() {
  constexpr ContextLimit window = ContextLimit::sliding_window;
  constexpr ContextLimit chunks = ContextLimit::attention_chunks;
  constexpr bool towers = true;
  constexpr bool yarn = true;
  // clang-format off
  static const std::vector<Family> all{
      {"llama",            "LlamaForCausalLM",                   read_llama,        2048,    1e-6, {},     {},   {window, chunks}},
      {"qwen2",            "Qwen2ForCausalLM",                   read_qwen2,        32768},
      {"qwen3",            "Qwen3ForCausalLM",                   read_qwen3,        32768},
      {"qwen3_moe",        "Qwen3MoeForCausalLM",                read_qwen3_moe,    32768,   1e-6, {},     {},   {chunks}},
      {"qwen3_5",          "Qwen3_5ForConditionalGeneration",    read_qwen3_5,      32768,   1e-6, towers, {},   {},               read_qwen3_5_draft_head},
      {"qwen3_5_text",     "Qwen3_5ForCausalLM",                 read_qwen3_5,      32768,   1e-6, {},     {},   {},               read_qwen3_5_draft_head},
      {"qwen3_5_moe",      "Qwen3_5MoeForConditionalGeneration", read_qwen3_5_moe,  32768,   1e-6, towers, {},   {},               read_qwen3_5_draft_head},
      {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM",              read_qwen3_5_moe,  32768,   1e-6, {},     {},   {},               read_qwen3_5_draft_head},
      {"gpt_oss",          "GptOssForCausalLM",                  read_gpt_oss,      131072,  1e-5, {},     yarn},
      {"gemma4",           "Gemma4ForConditionalGeneration",     read_gemma4,       131072,  1e-6, towers},
      {"gemma4_text",      "Gemma4ForCausalLM",                  read_gemma4,       131072},
      {"glm_moe_dsa",      "GlmMoeDsaForCausalLM",               read_glm5,         202752,  1e-5, {},     {},   {},               read_v3_draft_head},
      {"deepseek_v3",      "DeepseekV3ForCausalLM",              read_deepseek_v3,  4096,    1e-6, {},     yarn, {window, chunks}, read_v3_draft_head},
      {"deepseek_v32",     "DeepseekV32ForCausalLM",             read_deepseek_v32, 163840,  1e-6, {},     yarn, {},               read_v3_draft_head},
      {"deepseek_v4",      "DeepseekV4ForCausalLM",              read_deepseek_v4,  1 << 20, 1e-6, {},     yarn, {},               read_v4_draft_head}};
  // clang-format on
  return all;
}

std::string list_of(std::string_view Family::*name) {
  std::string list;
  for (const Family& each : families()) list += fmt::format("{}{}", list.empty() ? "" : ", ", each.*name);
  return list;
}

}  // namespace

const Family& family_of(const Section& config) {
  const std::string model_type = config.text("model_type", "");
  const json* classes = config.find("architectures");
  for (const Family& family : families()) {
    const bool named = classes != nullptr && *classes == json::array({family.class_name});
    if (model_type == family.model_type && (named || classes == nullptr)) return family;
    if (model_type.empty() && named) return family;
    if (named) config.refuse("model_type", "not supported with these architectures");
  }
  if (classes == nullptr)
    config.refuse("model_type", "not supported; baton runs " + list_of(&Family::model_type));
  config.refuse("architectures", fmt::format("not supported (model_type {}); baton runs {}",
                                             json(model_type).dump(), list_of(&Family::class_name)));
}

}  // namespace baton::model
