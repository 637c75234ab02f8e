// Translates a request in OpenAI's Responses API into a chat completion's.
#pragma once

#include <map>
#include <string>

#include "actors/front/gateway/http/fields.hpp"
#include "actors/front/gateway/translate/translation.hpp"

namespace baton::http {

// The stored responses that a request refers to.
struct References {
  std::string previous_response;
  // Those with items that the input refers to, by id. Each has the field of its first such reference.
  std::map<std::string, std::string> with_items;

  bool empty() const { return previous_response.empty() && with_items.empty(); }
};

References references_in(const Fields& body);

// What the response needs of its request.
struct ResponsesRequest {
  // The settings that a response repeats, as members of a JSON object. The first are the instructions and the
  // tools, which are large, and mostly the same in every turn.
  std::string lasting_settings;
  std::string other_settings;
  bool stores = false;
  std::string input_items;  // If it is to be stored: JSON list items, without the brackets.
  // For each tool in a namespace, by its name in the chat: how much of that name is the namespace.
  std::map<std::string, std::size_t> namespace_lengths;
};

// Rewrites `body` in place, and leaves the fields that the Responses API lacks as they are. `conversation` is
// the list of all items up to the end of the previous response, and `outputs` that of the items which
// references may name. Throws ApiError.
ResponsesRequest translate_responses_request(Json& body, const Json& conversation, const Json& outputs,
                                             const ChatTraits& traits, FieldNames& names);

}  // namespace baton::http
