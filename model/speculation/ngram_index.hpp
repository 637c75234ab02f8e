// Finds where the last tokens of a sequence have occurred in a text, to guess that the same token follows
// again.
//
// It is a hash table of the latest place of each n-gram, for a few n. A lookup takes constant time, and a
// table has a bounded size, in which newer places overwrite older ones.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/sampling/token.hpp"

namespace baton::model {

// Separates the parts of a text. It matches nothing.
inline constexpr Token text_break = -1;

struct SuffixMatch {
  Token next = 0;
  int length = 0;  // How many tokens before it match, up to a limit.
};

class NgramIndex {
 public:
  // Each call's text starts with that of the call before.
  void extend(std::span<const Token> text);

  // The longest match that it finds in `text`, which was the last to be indexed. `offset` is where the
  // previous match for this sequence lay in the text, relative to the sequence. That place is tried first and
  // wins a tie, so a copy goes on where it was. The call updates it.
  std::optional<SuffixMatch> find(std::span<const Token> text, std::span<const Token> sequence,
                                  int& offset) const;

 private:
  std::vector<std::int32_t> places_;  // Each is the index of the token after an n-gram, or 0.
  int indexed_ = 0;
};

}  // namespace baton::model
