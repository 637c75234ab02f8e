#include "actors/front/gateway/api/unsupported.hpp"

#include <nlohmann/json.hpp>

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

}  // namespace

void refuse_unsupported(Api api, const Fields& fields) {
  static const Json everywhere = Json::parse(lacking);
  static const Json in_chat = Json::parse(lacking_in_chat);
  static const Json outside_chat = Json::parse(lacking_outside_chat);
  refuse_unless_neutral(everywhere, fields);
  refuse_unless_neutral(api == Api::chat ? in_chat : outside_chat, fields);
}

}  // namespace baton::http
