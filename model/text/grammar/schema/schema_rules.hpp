// Turns a JSON schema into a grammar, all of whose texts are valid under the schema.
//
// The grammar need not have every valid text. Keys come in the schema's order, for one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/text/grammar/schema/rules.hpp"
#include "model/text/grammar/schema/schema_values.hpp"
#include "model/text/reply/parameter_types.hpp"

namespace baton::model::grammar {

struct Layout {
  // "json", or an XGrammar style in which a model writes a tool's arguments as XML elements.
  std::string style = "json";
  int max_whitespace = unbounded;     // In a row, between JSON's tokens.
  std::vector<std::string> excludes;  // Texts that no string may hold.
  ParameterTypes parameter_types;     // What the parser of an XML style will read each argument as.
};

struct SchemaGrammar {
  std::optional<std::string> ebnf;  // Nothing if we can write no valid value.
  std::string empty_at;             // Then, the innermost schema with no value, and its keywords.
};

// With `may_relax`, if the schema has no value, each required property that has none takes any value.
// Throws GrammarError.
SchemaGrammar schema_grammar(SchemaValues& values, const Layout& layout, TerminalNumbers& terminals,
                             bool may_relax = false);

}  // namespace baton::model::grammar
