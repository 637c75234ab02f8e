// Reads a request's prompts into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/api/fields.hpp"
#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/api/question.hpp"

namespace baton::http {

// A prompt must have at least one token, only tokens in the vocabulary, and few enough tokens that an answer
// still fits. Otherwise these functions throw an ApiError that names `field`.
std::vector<model::Token> encode_prompt(const std::string& field, std::string_view text,
                                        bool add_special_tokens, const LoadedModel& model);
// The field holds a string, a list of token ids, or a list of such prompts.
std::vector<Prompt> read_prompts(const Fields& body, const std::string& field, const LoadedModel& model);

bool is_list_of_prompts(const Json& value);
std::vector<model::Token> read_token_ids(const Json& ids, const std::string& field,
                                         const ServedModel& served);

}  // namespace baton::http
