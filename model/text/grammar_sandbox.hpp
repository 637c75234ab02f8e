// Runs work that a client's grammar could make crash or go on for ever, in a forked process with limits.
#pragma once

#include <functional>
#include <string>

#include "model/text/grammar_compiler.hpp"

namespace baton::model {

// Returns what `work` returns. If it throws, crashes or passes a limit, this throws a GrammarError.
// `work` must take no lock that another thread could hold, and has none of the caller's descriptors.
std::string run_sandboxed(const GrammarLimits& limits, const std::function<std::string()>& work);

}  // namespace baton::model
