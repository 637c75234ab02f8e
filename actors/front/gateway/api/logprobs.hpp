// Formats one token's logprobs as JSON, for the chat API and the completions API.
#pragma once

#include <string>

#include "model/sampling/token.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::http {

// An item of a chat choice's logprobs.content.
std::string chat_logprob(const model::SampledToken& sampled, const model::Tokenizer& tokenizer);

// An item of a completion's logprobs.tokens. A token that is only part of a character is spelled like
// "bytes:\xe2\x82", so that it stays distinct as a key.
std::string completion_token(model::Token token, const model::Tokenizer& tokenizer);

// An item of a completion's logprobs.top_logprobs: the likeliest tokens, and the chosen one.
std::string completion_top_logprobs(const model::SampledToken& sampled, const model::Tokenizer& tokenizer);

}  // namespace baton::http
