// Refuses the fields that baton does not support, from OpenAI's API and from other servers' extensions to it.
#pragma once

#include "actors/front/gateway/api/question.hpp"
#include "actors/front/gateway/http/fields.hpp"

namespace baton::http {

// Throws ApiError for the first such field whose value would change the output.
void refuse_unsupported(Api api, const Fields& fields);

}  // namespace baton::http
