// The version of the form in which a compiled grammar goes from the front to the ranks.
#pragma once

namespace baton::model {

// Raise it with any change to that form, or to XGrammar's version. Version 1 had no tag.
inline constexpr int grammar_format = 2;

}  // namespace baton::model
