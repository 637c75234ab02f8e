// Reads the fields that constrain an answer's text with a grammar: OpenAI's response_format, and SGLang's
// json_schema, regex, ebnf and structural_tag.
#pragma once

#include <string>

#include "actors/front/gateway/http/fields.hpp"

namespace baton::http {

// Returns the format as model::Expectation takes it, or an empty string if any text is allowed. Throws
// ApiError.
std::string read_content_format(const Fields& fields);

}  // namespace baton::http
