// Turns a regex that a whole text must match into a grammar's rule.
#pragma once

#include <string_view>

#include "model/text/grammar/schema/rules.hpp"

namespace baton::model::grammar {

// One terminal if its DFA is within the limit. Otherwise it has a rule for each part, which the parser
// follows in every way that they can match. Throws GrammarError.
Rule regex_rule(std::string_view pattern, Rules& rules);

}  // namespace baton::model::grammar
