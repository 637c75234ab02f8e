// The fields that hold an answer's text to a grammar: OpenAI's response_format, and SGLang's own.
#pragma once

#include <string>

#include "actors/front/gateway/api/fields.hpp"

namespace baton::http {

// As model::Expectation takes it, and empty for any text. Throws ApiError.
std::string read_content_format(const Fields& fields);

}  // namespace baton::http
