// Reads OpenAI's `prediction`: text that the client expects the answer to repeat, from which the ranks draft.
#pragma once

#include <string>
#include <vector>

#include "actors/front/gateway/api/prompt.hpp"

namespace baton::http {

// Both throw ApiError, and return nothing for a request with no prediction.
std::string read_predicted_text(const Fields& body);
std::vector<model::Token> read_prediction(const Fields& body, const Reading& reading);

}  // namespace baton::http
