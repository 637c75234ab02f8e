// Raises a template's errors. The lexer, the parser and the interpreter each add the line that they are on.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "model/text/template/jinja/template_error.hpp"

namespace baton::model::jinja {

template <typename... Parts>
[[noreturn]] void fail(fmt::format_string<Parts...> message, Parts&&... parts) {
  throw TemplateError(fmt::format(message, std::forward<Parts>(parts)...));
}

// What raise_exception() throws. The template's author wrote it for the user, so it gets no line.
class RaisedByTemplate : public TemplateError {
 public:
  using TemplateError::TemplateError;
};

}  // namespace baton::model::jinja
