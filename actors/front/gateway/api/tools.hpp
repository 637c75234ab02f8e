// Reads a chat's tools, and which of them the reply may or must call.
#pragma once

#include "actors/front/gateway/http/fields.hpp"
#include "model/text/reply/expectation.hpp"

namespace baton::http {

// Sets `tools`, `calls` and `parallel_calls`. Throws ApiError.
model::Expectation read_tools(const Fields& body, model::ToolDialect dialect);

}  // namespace baton::http
