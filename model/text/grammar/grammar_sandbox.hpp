// Runs work that a client's grammar could make crash or go on for ever, in a forked process with limits.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "model/text/grammar/grammar_compiler.hpp"

namespace baton::model {

// The limit on processor time does not depend on the machine's load. This wall-clock limit is for a child
// that gets no core.
inline constexpr std::chrono::seconds longest_sandbox_wait{30};

// Returns what `work` returns. If it throws, crashes or passes a limit, this throws a GrammarError. If the
// child is killed or starved, which says nothing about the grammar, this throws another error. No other
// thread may be running, since `work` would wait for ever for any lock that such a thread held at the fork.
//
// If `interrupt` is a descriptor and becomes readable, the child is killed. That, and running out of
// processor time, throw GrammarUnfinished.
std::string run_sandboxed(const GrammarLimits& limits, const std::function<std::string()>& work,
                          int interrupt = -1);

}  // namespace baton::model
