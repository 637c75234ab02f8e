// A completion request once it has been read: what to ask of the cluster, and how to tell the answers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/front/gateway/http/cluster.hpp"
#include "model/text/reply/expectation.hpp"

namespace baton::http {

enum class Api : std::uint8_t { chat, completions, generate };

// How tokens become text.
struct TextRules {
  std::vector<std::string> stop;
  bool keeps_stop = false;
  bool keeps_end_token = false;
  bool keeps_special_tokens = false;
  bool continues_prompt = true;
};

// What the prompts of one request may share.
struct Options {
  Generation generation;       // Without its name, its prompt and what depends on that.
  std::string structural_tag;  // The grammar, until it has been compiled.
  std::string looser_tag;      // Takes its place if that is past the limits. Empty if there is none.
  bool needs_grammar = true;   // Otherwise it only keeps tool calls well-formed.
  TextRules text;
  int samples = 1;  // Answers to each prompt.
};

struct Prompt {
  std::vector<model::Token> tokens;
  std::optional<std::string> text;  // As the client wrote it, if that is to be echoed.
};

struct Question {
  std::shared_ptr<Options> options;
  Prompt prompt;
  int max_new_tokens = 0;          // With none, only the prompt is reported.
  std::optional<int> report_from;  // The first of the prompt's tokens that come before the answer's.
  std::string id;                  // The client's own for this prompt, if any.
};

struct Delivery {
  bool stream = false;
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
  std::string id;          // The client's own, if any.
  std::string model_name;  // As the response has it.
  std::vector<Question> questions;
  Delivery delivery;
  model::Expectation expectation;  // Of a chat's reply.
};

}  // namespace baton::http
