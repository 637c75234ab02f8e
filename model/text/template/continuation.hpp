// The prompt for a reply that goes on with the last message, as transformers' continue_final_message makes
// it.
#pragma once

#include <string>

#include "model/text/template/chat_template.hpp"

namespace baton::model {

// Renders the whole conversation, and cuts it where the text under `field` in the last message ends. So the
// template decides what comes before that text, such as the message's reasoning. Throws TemplateError.
std::string render_to_continue(const ChatTemplate& chat_template, nlohmann::ordered_json variables,
                               const std::string& field);

}  // namespace baton::model
