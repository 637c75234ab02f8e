// A completion request after parsing. Each Question is one prompt to send to the cluster, and Delivery says
// how to report the answers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/store/stored_text.hpp"
#include "actors/front/gateway/translate/anthropic.hpp"
#include "actors/front/gateway/translate/responses.hpp"
#include "model/text/reply/expectation.hpp"

namespace baton::http {

// The last two are translated, and then read as chats.
enum class Api : std::uint8_t { chat, completions, generate, responses, messages };

// How tokens become text.
struct TextRules {
  std::vector<std::string> stop;
  bool keeps_stop = false;
  bool keeps_end_token = false;
  bool keeps_special_tokens = false;
  std::vector<model::Token> markers;  // Special tokens that are kept in any case, for the reply's parser.
  bool continues_prompt = true;
};

// The options that the prompts of one request may share.
struct Options {
  Generation generation;       // Without the name, the prompt, and the fields that depend on the prompt.
  std::string structural_tag;  // The grammar, until it has been compiled.
  std::string looser_tag;      // Used instead if structural_tag exceeds the limits. May be empty.
  bool needs_grammar = true;   // If false, the grammar only keeps tool calls well-formed.
  TextRules text;
  int samples = 1;  // Answers to each prompt.
};

struct Prompt {
  std::vector<model::Token> tokens;
  std::optional<std::string> text;  // As the client wrote it, if the prompt is to be echoed.
  std::shared_ptr<const PromptKeys> keys;
  std::vector<std::uint64_t> new_marks;  // Those of its text's marks that KnownPrefixes lacked.
};

struct Question {
  std::shared_ptr<Options> options;
  Prompt prompt;
  int max_new_tokens = 0;          // With 0, only the prompt is reported.
  std::optional<int> report_from;  // The first prompt token to report before the answer's tokens.
  std::string id;                  // The client's own id for this prompt, if any.
};

struct Delivery {
  bool stream = false;
  bool is_resumable = false;
  bool include_usage = false;
  bool continuous_usage = false;
  bool cache_details = false;
  bool token_ids = false;
  bool text_in_logprobs = false;
  bool separates_reasoning = true;
  bool is_batch = false;  // Whether /generate answers with a list.
};

struct CompletionRequest {
  Api api = Api::completions;
  std::string id;          // The client's own id, if any.
  std::string model_name;  // The name to put in the response.
  std::vector<Question> questions;
  Delivery delivery;
  model::Expectation expectation;  // What a chat's reply is expected to hold.

  // For a translated request.
  FieldNames field_names;
  std::optional<int> asked_tokens;  // The question has fewer if the context is too short for these.
  MessagesRequest messages;
  ResponsesRequest responses;
  StoredTextPtr earlier_items;  // The conversation up to the end of its previous response.
};

}  // namespace baton::http
