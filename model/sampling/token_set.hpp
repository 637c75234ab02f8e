// A set of tokens, as a bitmask over the vocabulary.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "model/sampling/token.hpp"

namespace baton::model {

class TokenSet {
 public:
  static constexpr int words_for(int vocab_size) { return (vocab_size + 31) / 32; }

  explicit TokenSet(int vocab_size) : words_(words_for(vocab_size)) {}

  bool has(Token token) const { return (words_[token / 32] & bit_of(token)) != 0; }
  bool is_empty() const { return std::ranges::count(words_, 0U) == std::ssize(words_); }

  void add(Token token) { words_[token / 32] |= bit_of(token); }
  void remove(Token token) { words_[token / 32] &= ~bit_of(token); }
  void clear() { std::ranges::fill(words_, 0U); }

  std::span<std::uint32_t> words() { return words_; }
  std::span<const std::uint32_t> words() const { return words_; }

 private:
  static std::uint32_t bit_of(Token token) { return 1U << token % 32; }

  std::vector<std::uint32_t> words_;
};

// A model's files may name end tokens that lie outside its vocabulary.
inline std::vector<Token> within_vocabulary(std::vector<Token> tokens, int vocab_size) {
  std::erase_if(tokens, [=](Token token) { return token < 0 || token >= vocab_size; });
  return tokens;
}

}  // namespace baton::model
