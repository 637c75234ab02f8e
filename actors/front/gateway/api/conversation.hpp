// Renders a chat's messages, tools and template arguments into the text of its prompt.
#pragma once

#include <string>

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/http/fields.hpp"
#include "model/text/reply/expectation.hpp"

namespace baton::http {

struct Conversation {
  std::string prompt;
  model::Expectation expectation;  // Without a content format.
  bool is_continued = false;       // The request has continue_final_message.
};

// Throws ApiError.
Conversation read_conversation(const Fields& body, const LoadedModel& model);
// Throws if the config's chat_template_kwargs make the chat template refuse a simple chat.
void check_template_arguments(const LoadedModel& model);
// Tries the chat template, which the model must have.
ChatTraits find_chat_traits(const LoadedModel& model);

}  // namespace baton::http
