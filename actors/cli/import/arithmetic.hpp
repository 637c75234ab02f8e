// A shell's arithmetic, as in $((30000 + i)).
#pragma once

#include "actors/cli/import/variables.hpp"

namespace baton::sglang {

// None if the expression is malformed, or needs a value that the script does not give. It may set variables,
// as in i++.
std::optional<std::int64_t> calculate(std::string_view expression, Variables& variables);

}  // namespace baton::sglang
