#include "actors/front/gateway/api/unsupported.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// Each unsupported field, with the values that are accepted because they change nothing.
constexpr std::string_view lacking = R"({
  "use_beam_search": [false],
  "beam_width": [1],
  "repeat_penalty": [1],
  "length_penalty": [1],
  "typical_p": [1],
  "allowed_token_ids": [],
  "bad_words": [[]],
  "custom_logit_processor": [],
  "logits_processors": [[]],
  "watermark": [false],
  "stop_regex": [[]],
  "max_thinking_tokens": [],
  "custom_params": [{}],
  "require_reasoning": [false],
  "stream_reasoning": [true],
  "ebnf_full_assistant": [false],

  "suffix": [""],
  "truncate_prompt_tokens": [],
  "prompt_embeds": [],
  "input_embeds": [],
  "positional_embed_overrides": [],
  "session_params": [{}],
  "chat_template": [],
  "documents": [[]],

  "prompt_logprobs": [],
  "token_ids_logprob": [[]],
  "token_ids_logprob_rows": [[]],
  "return_prompt_token_ids": [false],
  "return_meta_info": [false],
  "return_hidden_states": [false],
  "return_routed_experts": [false],
  "return_indexer_topk": [false],
  "return_sampling_mask": [false],
  "return_entropy": [false],

  "functions": [[]],
  "function_call": ["none", "auto"],
  "web_search_options": [],
  "verbosity": ["medium"],
  "modalities": [["text"]],
  "audio": [],
  "image_data": [[]],
  "video_data": [[]],
  "audio_data": [[]],
  "lora_path": [""],
  "lora_id": [""],

  "grammar": [""],
  "structured_outputs": [],
  "guided_json": [],
  "guided_regex": [],
  "guided_choice": [],
  "guided_grammar": []
})";

constexpr std::string_view lacking_in_chat = R"({
  "echo": [false],
  "input_ids": []
})";

constexpr std::string_view lacking_outside_chat = R"({
  "tools": [[]],
  "tool_choice": ["none", "auto"],
  "task": []
})";

// A batch may give a list of nulls, which leaves the field unset for every prompt.
bool is_list_of_nulls(const Json& value) {
  return value.is_array() && !value.empty() &&
         std::all_of(value.begin(), value.end(), [](const Json& item) { return item.is_null(); });
}

void refuse(const Json& table, const Fields& fields) {
  for (const auto& [field, neutral] : table.get_ref<const Json::object_t&>()) {
    const Json* value = fields.find(field);
    if (value == nullptr || is_list_of_nulls(*value)) continue;
    if (std::find(neutral.begin(), neutral.end(), *value) != neutral.end()) continue;
    throw unsupported_field(
        fields.path_of(field),
        neutral.empty() ? "leave it out" : "leave it out, or set it to " + neutral.front().dump());
  }
}

}  // namespace

void refuse_unsupported(Api api, const Fields& fields) {
  static const Json everywhere = Json::parse(lacking);
  static const Json in_chat = Json::parse(lacking_in_chat);
  static const Json outside_chat = Json::parse(lacking_outside_chat);
  refuse(everywhere, fields);
  refuse(api == Api::chat ? in_chat : outside_chat, fields);
}

}  // namespace baton::http
