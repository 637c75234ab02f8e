// The strings that we write for each `format` of JSON Schema, and for those that pydantic adds.
#pragma once

#include <optional>
#include <string>

#include "model/text/grammar/schema/language.hpp"

namespace baton::model::grammar {

// Every string in it is valid, but rare forms such as leap seconds and quoted mailboxes are left out.
// Nothing for any other name: to a validator, that is only a note. Throws Unenforceable for one
// that pydantic or zod would check.
std::optional<Language> format_language(const std::string& name);

}  // namespace baton::model::grammar
