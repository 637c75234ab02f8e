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

// The `signature` of a thinking block. Clients drop a block that has none. It holds the reasoning that the
// block omits, if any, so that the next request brings that back. It signs nothing: a client may write any
// reasoning into its own prompt.
std::string signature_holding(std::string_view omitted_reasoning);

}  // namespace baton::http
