// Rewrites the JSON schemas and regexes of a structural tag as EBNF over our own terminals.
//
// Beside XGrammar's fields, a json_schema format may have these:
//   strict   Whether a keyword that cannot be enforced is refused. True by default.
//   checked  Whether an invalid keyword is refused even so, where `strict` is false.
//   field    Where the request has the schema, for a refusal to name.
#pragma once

#include <string>
#include <vector>

namespace baton::model::grammar {

struct LoweredTag {
  std::string structural_tag;
  std::vector<std::string> terminals;  // From pack_terminal(), by number.
};

// Throws GrammarError.
LoweredTag lower(const std::string& structural_tag);

}  // namespace baton::model::grammar
