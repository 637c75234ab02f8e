// Helpers for the first line of a request: its method, its path and its query.
#pragma once

#include <string>
#include <string_view>

#include "actors/front/gateway/http/exchange.hpp"

namespace baton::http {

// Without the query, and percent-decoded.
std::string path_of(std::string_view target);
// Whether the query has this pair, such as "format=json".
bool has_in_query(std::string_view target, std::string_view pair);

// Responds with a 405 and returns false if the request's method is not in `methods`, a list such as "GET,
// HEAD".
bool require_method(std::string_view methods, const Request& request, Channel& channel);

}  // namespace baton::http
