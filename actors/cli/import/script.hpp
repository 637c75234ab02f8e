// Finds the SGLang launches in one file. If a script picks what to start by an unknown, such as $1, $ROLE or
// $(hostname), it was run on several hosts. Such a script is read once for each value that it compares that
// unknown with.
#pragma once

#include "actors/cli/import/interpreter.hpp"

namespace baton::sglang {

// `files` are all the files that the user gave. A script that starts nothing is a file of variables, and sets
// them in `given`.
Findings read_script(const Text& script, std::span<const Text> files, Shell& given);

}  // namespace baton::sglang
