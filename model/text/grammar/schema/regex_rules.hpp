// Turns a regex that a whole text must match into a grammar's rule.
#pragma once

#include <string_view>

#include "model/text/grammar/schema/rules.hpp"

namespace baton::model::grammar {

// The rule is one terminal if the regex's DFA is within the limit. Otherwise each part of the regex gets a
// rule, and the parser follows every way in which the parts can match. Throws GrammarError.
Rule regex_rule(std::string_view pattern, Rules& rules);

}  // namespace baton::model::grammar
