// The Jinja interpreter, which runs a template's statements.
#pragma once

#include <string>

#include "model/text/template/jinja/syntax.hpp"

namespace baton::model::jinja {

// Only reads the template, so threads may share it. Throws TemplateError.
std::string interpret(const Block& program, Dict variables);

}  // namespace baton::model::jinja
