// A request's prompt or conversation, as tokens.
#pragma once

#include <vector>

#include "actors/gateway/http/fields.hpp"
#include "actors/gateway/http/loaded_model.hpp"

namespace baton::http {

// Both return at least one token, all in the vocabulary, and few enough to leave room for an answer. Else
// they throw ApiError.
std::vector<model::Token> read_prompt(const Fields& body, const LoadedModel& model);
std::vector<model::Token> read_messages(const Fields& body, const LoadedModel& model);

}  // namespace baton::http
