// Finds out what a template does with tools and with text parts, by rendering small conversations at load.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "model/text/template/call_style.hpp"

namespace baton::model {

// Renders the variables, or throws TemplateError.
using Render = std::function<std::string(jinja::Dict)>;

// The first style in which a call's arguments reach the prompt.
CallStyle find_call_style(const Render& render);
// What comes between two text parts of a message. None if the template takes only strings.
std::optional<std::string> find_part_separator(const Render& render);
// Whether the names of the tools reach the prompt.
bool shows_tools(const Render& render);
// Whether the template shows a tool only if it has a description.
bool needs_tool_descriptions(const Render& render);
bool shows_system_text(const Render& render);
// Whether the template shows a first system message, but refuses or leaves out a second.
bool takes_one_system_message(const Render& render);

}  // namespace baton::model
