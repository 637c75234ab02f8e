// Merges symbols into tokens: always the pair of the lowest rank next, and of those the leftmost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/text/tokenizer/merge_table.hpp"
#include "model/text/tokenizer/pace.hpp"

namespace baton::model {

// Keeps its buffers from one word to the next.
class Merger {
 public:
  struct Piece {
    Token token;
    std::uint32_t end;  // The index of the first symbol after it.
  };

  Merger(const MergeTable& merges, Pace& pace) : merges_(merges), pace_(pace) {}

  // Takes O(n log n) time and at most 56 bytes a symbol. The result lasts until the next call.
  std::span<const Piece> merge(std::span<const Token> symbols);

 private:
  // A token so far, kept at the index of its first symbol.
  struct Link {
    Token token;
    Token merged;  // What it would become with the next token.
    std::uint32_t previous;
    std::uint32_t next;
  };

  std::uint64_t offer(std::uint32_t index, Token next_token);
  void set_offer(std::uint32_t index, std::uint64_t offered);

  const MergeTable& merges_;
  Pace& pace_;
  std::vector<Link> links_;
  // A tournament tree. Leaf i has the rank of link i's merge above i itself, and a parent has the least of
  // its two children. Unlike a heap, it has no stale entries and no branches to mispredict.
  std::vector<std::uint64_t> offers_;
  std::size_t leaves_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace baton::model
