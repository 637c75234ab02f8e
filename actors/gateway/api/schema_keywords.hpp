// The keywords of JSON Schema that a grammar does not enforce.
#pragma once

#include <string>

#include "actors/gateway/http/json_text.hpp"

namespace baton::http {

// Throws an ApiError that names `field` and the first such keyword, at any depth.
void refuse_unenforced_keywords(const Json& schema, const std::string& field);

}  // namespace baton::http
