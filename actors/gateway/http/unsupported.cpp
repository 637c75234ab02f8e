#include "actors/gateway/http/unsupported.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// Each field, with the values of it that change nothing.
constexpr std::string_view neutral_values = R"({
  "n": [1],
  "best_of": [1],
  "use_beam_search": [false],
  "presence_penalty": [0],
  "frequency_penalty": [0],
  "repetition_penalty": [1],
  "repeat_penalty": [1],
  "length_penalty": [1],
  "min_p": [0],
  "typical_p": [1],
  "logit_bias": [{}],
  "allowed_token_ids": [],
  "bad_words": [[]],
  "custom_logit_processor": [],
  "logits_processors": [[]],

  "stop_token_ids": [[]],
  "stop_regex": [[]],
  "no_stop_trim": [false],
  "include_stop_str_in_output": [false],
  "skip_special_tokens": [true],

  "echo": [false],
  "suffix": [""],
  "prompt_logprobs": [],
  "truncate_prompt_tokens": [],
  "prompt_embeds": [],
  "add_generation_prompt": [true],
  "continue_final_message": [false],
  "chat_template": [],
  "documents": [[]],

  "tools": [[]],
  "tool_choice": ["none", "auto"],
  "functions": [[]],
  "function_call": ["none", "auto"],
  "web_search_options": [],
  "reasoning_effort": [],
  "verbosity": ["medium"],
  "modalities": [["text"]],
  "audio": [],
  "lora_path": [],

  "response_format": [{"type": "text"}],
  "json_schema": [],
  "regex": [],
  "ebnf": [],
  "grammar": [""],
  "structured_outputs": [],
  "guided_json": [],
  "guided_regex": [],
  "guided_choice": [],
  "guided_grammar": []
})";

}  // namespace

void refuse_unsupported(const Fields& body) {
  static const Json table = Json::parse(neutral_values);
  for (const auto& [field, neutral] : table.get_ref<const Json::object_t&>()) {
    const Json* value = body.find(field);
    if (value == nullptr || std::find(neutral.begin(), neutral.end(), *value) != neutral.end()) continue;
    throw unsupported_field(
        field, neutral.empty() ? "leave it out" : "leave it out, or set it to " + neutral.front().dump());
  }
}

}  // namespace baton::http
