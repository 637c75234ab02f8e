// Puts a user's content into a msg::Content and takes it out again. For the edges; no core includes this.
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
  std::string root_key;  // Empty when nothing is cached.
  std::string page_secret;
  model::LogitsOptions logits_options;
  int prompt_tokens = 0;          // The client's own: a later attempt's tokens go on into the answer.
  std::optional<int> score_from;  // The prompt's tokens from this position on get logprobs.
};

msg::Content pack_options(const Options& options);
Options unpack_options(const msg::Content& content);

// Leaves the attempt unset.
msg::Token pack_sampled(const model::SampledToken& sampled, const Options& options);
model::SampledToken unpack_sampled(const msg::Token& token);

// Adds them to a token from pack_sampled().
void pack_prompt_scores(std::span<const model::SampledToken> scores, msg::Token& token);
// Has a value on the first token of a request with `score_from`, and on no other.
std::optional<std::vector<model::SampledToken>> unpack_prompt_scores(const msg::Token& token);

// Marks a token from pack_sampled() that was drawn where the grammar allows none, or had become too costly to
// follow. It ends its request, and is no part of the answer.
void mark_dead_end(msg::Token& token);
bool is_dead_end(const msg::Token& token);

}  // namespace baton::actors
