// Merges a word of any length one window at a time, into exactly the tokens that merging it whole would give.
//
// A row of tokens is the encoding of its symbols if, and only if, each two neighbours in it are the encoding
// of their own symbols. The reason: until a merge crosses an edge of a stretch, the merges inside the stretch
// are those that it would have alone. So the first merge to cross between two neighbours in the row would
// also cross between them alone, and the other way round.
//
// So each window starts with the symbols of the last token that was kept. If the window gives that token
// again, every two neighbours have been seen side by side in some window's encoding, and the row is right.
// The tokens near a window's end are not kept, as later symbols often change them. If a window does not give
// the token again, the word starts over with wider windows. How far back a symbol can change tokens depends
// on the merges and not on the word's length, so the windows stop growing.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "model/text/tokenizer/merger.hpp"
#include "model/text/tokenizer/word_model.hpp"

namespace baton::model {

// In symbols. A window's buffers fit the L1 cache, and it holds several of the longest published tokens.
inline constexpr std::size_t first_window = 512;

// Appends the word's tokens. Throws EncodingStopped once `tokens` is sure to end up longer than `max_tokens`,
// which it must not be at the start.
void merge_long_word(const WordModel& model, std::string_view word, std::size_t max_tokens, Pace& pace,
                     std::vector<Token>& tokens, std::size_t window = first_window);

}  // namespace baton::model
