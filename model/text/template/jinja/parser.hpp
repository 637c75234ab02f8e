// Parses a Jinja template's statements.
#pragma once

#include <string_view>

#include "model/text/template/jinja/syntax.hpp"

namespace baton::model::jinja {

// Throws TemplateError, with the line, for bad syntax and for anything that we lack.
Block parse(std::string_view source);

}  // namespace baton::model::jinja
