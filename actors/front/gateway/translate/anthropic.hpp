// Translates a request in Anthropic's Messages API into a chat completion's.
#pragma once

#include "actors/front/gateway/http/json_text.hpp"
#include "actors/front/gateway/translate/translation.hpp"

namespace baton::http {

struct MessagesRequest {
  bool omits_thinking = false;  // The reasoning is to come only in its block's signature.
};

// Rewrites `body` in place, and leaves the fields that Anthropic's API lacks as they are. Throws ApiError.
MessagesRequest translate_messages_request(Json& body, const ChatTraits& traits, FieldNames& names);

}  // namespace baton::http
