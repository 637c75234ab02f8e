// Reads the content blocks of Anthropic's Messages API into a chat.
#pragma once

#include "actors/front/gateway/http/fields.hpp"
#include "actors/front/gateway/translate/chat_builder.hpp"

namespace baton::http {

// These two throw ApiError.
std::string read_system_prompt(const Fields& body);
void add_turn(const Fields& message, ChatBuilder& chat);

// The `signature` of a thinking block. Clients drop a block that has none. It holds the reasoning that the
// block omits, if any, so that the next request brings that back. It signs nothing: a client may write any
// reasoning into its own prompt.
std::string signature_holding(std::string_view omitted_reasoning);

}  // namespace baton::http
