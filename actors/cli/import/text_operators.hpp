// What scripts do to text on the way to a launch command: ${NAME%PATTERN}, echo, seq, cut and the like.
#pragma once

#include "actors/cli/import/expansion.hpp"

namespace baton::sglang {

// `operation` is what follows the name in ${NAME%%:*}, ${NAME//,/ } or ${NAME^^}. None if the result cannot
// be known.
std::optional<Word> apply_text_operator(const Word& value, std::string_view operation,
                                        ExpansionContext& context);

// What a command prints for `input`. None unless it is one of a few simple tools, used in a simple way.
std::optional<Word> output_of_tool(const Words& command, const std::optional<Word>& input,
                                   ExpansionContext& context);

// With \n and \t read, as in $'...' and printf.
Word with_escapes_read(std::string_view text);

}  // namespace baton::sglang
