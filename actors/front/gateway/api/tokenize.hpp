// Serves SGLang's /tokenize and /detokenize, and Anthropic's count_tokens. Each function takes the request's
// body and returns the response's body, or throws ApiError.
#pragma once

#include <string>
#include <string_view>

#include "actors/front/gateway/api/prompt.hpp"

namespace baton::http {

std::string tokenize(std::string_view body, const Reading& reading);
std::string detokenize(std::string_view body, const Reading& reading);
std::string count_tokens(std::string_view body, const Reading& reading);

}  // namespace baton::http
