// How Gemma 4 spells a tool's arguments: as JSON, but with bare keys, and with strings unescaped between two
// <|"|>.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/text/grammar/schema/rules.hpp"
#include "model/text/grammar/schema/schema.hpp"

namespace baton::model::grammar {

// The texts that no string can spell, as they hold its quote.
const Language& holding_gemma_quote();

// These take only texts that a string can spell. A key gets quotes only if it cannot do without.
std::string gemma_key(const std::string& key);
Rule gemma_keys(const Language& keys, Rules& rules);
Rule gemma_strings(const Language& texts, Rules& rules);

// Nothing if one of the value's strings or keys holds the quote.
std::optional<std::string> gemma_value(const Json& value);

// Gemma's template lists keys by the alphabet, whatever their case, so the model writes them in that order.
void sort_as_gemma(std::vector<std::string>& keys);

}  // namespace baton::model::grammar
