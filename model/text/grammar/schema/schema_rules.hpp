// Turns a JSON schema into a grammar, all of whose texts are valid under the schema.
//
// The grammar need not allow every valid text. For example, keys must come in the schema's order.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/text/grammar/schema/rules.hpp"
#include "model/text/grammar/schema/schema_values.hpp"
#include "model/text/parameter_types.hpp"

namespace baton::model::grammar {

struct Layout {
  // "json", "gemma", or an XGrammar style in which a model writes a tool's arguments as XML elements.
  std::string style = "json";
  int max_whitespace = unbounded;     // The most white-space characters in a row between JSON's tokens.
  std::vector<std::string> excludes;  // Texts that no string may hold.
  ParameterTypes parameter_types;     // What the parser of an XML style will read each argument as.
};

struct SchemaGrammar {
  std::optional<std::string> ebnf;  // Nothing if the grammar would allow no valid value.
  std::string empty_at;             // If so: the innermost schema with no value, and its keywords.
};

// With `may_relax`, if the schema allows no value, then each required property that allows no value accepts
// any value instead. Throws GrammarError.
SchemaGrammar schema_grammar(SchemaValues& values, const Layout& layout, TerminalNumbers& terminals,
                             bool may_relax = false);

}  // namespace baton::model::grammar
