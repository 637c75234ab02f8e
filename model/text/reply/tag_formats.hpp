// Builds the formats of an XGrammar structural tag, from which a reply's grammar is put together.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace baton::model::tags {

// Ordered, since a grammar wants an object's members in the order of its schema.
using Format = nlohmann::ordered_json;
using Formats = std::vector<Format>;
using Strings = std::vector<std::string>;

Format literal(std::string_view text);
Format pattern(std::string_view regex);
Format text_without(const Strings& excluded);
Format json_like(const Format& schema, std::string_view style = "json");
// Models put a blank line after their reasoning, and before their calls.
Format line_breaks();

Format sequence(const Formats& elements);
Format one_of(const Formats& elements);
Format maybe(const Format& content);
Format any_number_of(const Format& content);
Format tag(std::string_view begin, const Format& content, std::string_view end);

std::string regex_escaped(std::string_view text);
// Throws a GrammarError about `what` if the text is not a JSON object.
Format parse_object(const std::string& text, const std::string& what);

}  // namespace baton::model::tags
