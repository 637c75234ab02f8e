// Reads the items of the Responses API into a chat.
#pragma once

#include "actors/front/gateway/http/fields.hpp"
#include "actors/front/gateway/translate/chat_builder.hpp"

namespace baton::http {

// Whether the item only gives the id of a stored response's output item.
bool is_item_reference(const Fields& item);

// Throws ApiError.
void add_item(const Fields& item, ChatBuilder& chat);

// The name of a tool, a call or a choice as the model sees it: "crm.find" for "find" in the namespace "crm".
std::string qualified_name(std::string_view space, std::string_view name);
std::string qualified_name(const Fields& named);

}  // namespace baton::http
