// The strings that a grammar allows for each `format` of JSON Schema, and for the formats that pydantic adds.
#pragma once

#include <optional>
#include <string>

#include "model/text/grammar/schema/language.hpp"

namespace baton::model::grammar {

// Every string in the language is valid, but rare forms such as leap seconds and quoted mailboxes are left
// out. Returns nothing for an unknown format, which a validator treats as a mere annotation. Throws
// Unenforceable for a format that we lack and that pydantic or zod would check.
std::optional<Language> format_language(const std::string& name);

}  // namespace baton::model::grammar
