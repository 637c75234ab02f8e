// The model of byte-pair encoding: its vocabulary, its merges, and the tokens that characters start as.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/tokenizer/merge_table.hpp"

namespace baton::model {

// Lets a string_view be looked up without a copy.
struct SpellingHash : std::hash<std::string_view> {
  using is_transparent = void;
};

using Vocabulary = std::unordered_map<std::string, Token, SpellingHash, std::equal_to<>>;

class Bpe {
 public:
  // A character that the vocabulary lacks becomes <0xNN> tokens, or else the unknown token, or else nothing.
  struct Options {
    bool byte_fallback = false;
    std::optional<std::string> unknown_token;
    bool fuse_unknown = false;   // One unknown token stands for a run of such characters.
    bool ignore_merges = false;  // A word that is itself a token is not built by merges.
  };

  Bpe(Vocabulary vocabulary, const Options& options);

  // Merges that were added earlier are applied first.
  void add_merge(std::string_view left, std::string_view right);

  // Appends the symbols of one character: the tokens that it is before any merge. `after_unknown` starts as
  // false for each word.
  void append_symbols(std::string_view character, bool& after_unknown, std::vector<Token>& symbols) const;
  // Whether no character is ever unknown.
  bool falls_back_on_every_byte() const;

  bool ignores_merges() const { return ignore_merges_; }
  const MergeTable& merges() const { return merges_; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  std::optional<Token> find(std::string_view spelling) const;

 private:
  Token require(std::string_view spelling, std::string_view role) const;
  bool append_fallback_bytes(std::string_view character, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  std::unordered_map<char32_t, Token> characters_;
  std::array<std::optional<Token>, 256> fallback_bytes_;
  MergeTable merges_;
  std::uint32_t next_rank_ = 0;
  std::optional<Token> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;
};

}  // namespace baton::model
