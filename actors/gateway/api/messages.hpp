// A chat's messages, in the form that chat templates expect.
#pragma once

#include "actors/gateway/api/fields.hpp"

namespace baton::http {

// Each has a role and, as one string, its content. Throws ApiError.
Json read_messages(const Fields& body, std::size_t most_messages);

}  // namespace baton::http
