// Packs a user's tokens, options and logprobs into an opaque payload (msg::Content), and unpacks them. Only
// edges include this file, because cores must not see what a payload holds.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "messages/request.pb.h"
#include "model/sampling/logits_options.hpp"
#include "model/sampling/token.hpp"

namespace baton::actors {

msg::Content pack_tokens(std::span<const model::Token> tokens);
std::vector<model::Token> unpack_tokens(const msg::Content& content);

struct Options {
  model::Sampling sampling;
  std::vector<model::Token> end_tokens;
  std::string root_key;  // The key that comes before the request's first page. Empty when nothing is cached.
  std::string page_secret;
  model::LogitsOptions logits_options;
  // The length of the client's prompt. A later attempt's tokens also include the answer so far.
  int prompt_tokens = 0;
  std::optional<int> score_from;         // The prompt's tokens from this position on get logprobs.
  std::string fingerprint_key;           // If set, each token gets a msg::Token::fingerprint.
  std::vector<model::Token> prediction;  // What the client expects the answer to be.
  // Requests with the same scope may draft from each other's answers. Empty: this one shares with none.
  std::string draft_scope;
};

msg::Content pack_options(const Options& options);
Options unpack_options(const msg::Content& content);

// The caller sets the token's attempt.
msg::Token pack_sampled(const model::SampledToken& sampled, const Options& options);
model::SampledToken unpack_sampled(const msg::Token& token);

// Adds the prompt's logprobs to a token from pack_sampled().
void pack_prompt_scores(std::span<const model::SampledToken> scores, msg::Token& token);
// The prompt's logprobs. Only the first token of a request with `score_from` has them.
std::optional<std::vector<model::SampledToken>> unpack_prompt_scores(const msg::Token& token);

// Marks a token from pack_sampled() that was sampled when the grammar allowed no token, or had become too
// costly to follow. Such a token ends its request, and is not part of the answer.
void mark_dead_end(msg::Token& token);
bool is_dead_end(const msg::Token& token);

}  // namespace baton::actors
