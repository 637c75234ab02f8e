// Finds the launches of one file. A script that picks what to start by an unknown, such as $1, $ROLE or
// $(hostname), was run on several hosts. It is read once for each value that it compares that unknown with.
#pragma once

#include "actors/cli/import/interpreter.hpp"

namespace baton::sglang {

// `files` are all that the user gave. If the script starts nothing, it is a file of variables, and sets them
// in `given`.
Findings read_script(const Text& script, std::span<const Text> files, Shell& given);

}  // namespace baton::sglang
