// What the last stage of tokenizing works out from a BPE model at load: how a word is spelled in symbols,
// which words are one token, and how few tokens a word can have.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/text/tokenizer/bpe.hpp"
#include "model/text/tokenizer/huge_pages.hpp"
#include "model/text/tokenizer/pace.hpp"
#include "model/text/tokenizer/word_key.hpp"

namespace baton::model {

// What a word is read as. With `bytes`, each byte stands for its letter in the byte alphabet.
enum class Alphabet : std::uint8_t { characters, bytes };

class WordModel {
 public:
  // The part of a word that has yet to be spelled.
  struct Unspelled {
    std::string_view text;
    bool after_unknown = false;
  };

  // `bpe` must outlive this.
  WordModel(const Bpe& bpe, Alphabet alphabet);

  const MergeTable& merges() const { return bpe_.merges(); }

  // Appends the symbols of the next `bytes` bytes, and of the rest of the character that they end in.
  void spell(Unspelled& word, std::size_t bytes, std::vector<Token>& symbols) const;

  // The token of a short word that is known to encode as one token.
  std::optional<Token> find_whole(const WordKey& key) const;
  [[gnu::always_inline]] void prefetch_whole(const WordKey& key) const {
    __builtin_prefetch(&whole_words_[key.hash() >> shift_]);
  }
  // The token of a word of any size that the option `ignore_merges` takes whole.
  std::optional<Token> find_unmerged(std::string_view word) const;

  // No token holds more symbols. Nothing if the vocabulary sets no bound.
  std::optional<std::size_t> most_symbols() const { return most_symbols_; }
  // Whether the lengths of the tokens prove that merges leave more than `count` tokens of this word.
  bool needs_more_than(std::size_t count, std::string_view word, Pace& pace) const;

  // A word may be cut before a run of this character without a change to its tokens, unless one of these
  // bytes comes just before the run. Nothing if no cut is sure to be safe.
  std::optional<std::bitset<256>> bytes_that_join(std::string_view character) const;

 private:
  static constexpr Token no_token = -1;

  struct WholeWord {
    WordKey key{};
    Token token = no_token;
  };

  std::size_t place_of(const WordKey& key) const;
  void find_whole_words();
  void measure_tokens();

  const Bpe& bpe_;
  Alphabet alphabet_;
  std::array<Token, 256> byte_symbols_{};  // For each byte that is one known symbol by itself.
  HugePageVector<WholeWord> whole_words_;  // Open addressing, at most half full.
  unsigned shift_ = 0;
  std::size_t longest_spelling_ = 0;  // In bytes.
  std::optional<std::size_t> most_symbols_;
  // The least share of a token that each byte takes up, in units of 2^-24.
  std::array<std::uint32_t, 256> shares_{};
};

}  // namespace baton::model
