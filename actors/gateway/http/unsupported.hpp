// The fields of OpenAI's API, and of other servers' extensions to it, that we lack.
#pragma once

#include "actors/gateway/http/fields.hpp"

namespace baton::http {

// Throws ApiError for the first such field whose value would change the output.
void refuse_unsupported(const Fields& body);

}  // namespace baton::http
