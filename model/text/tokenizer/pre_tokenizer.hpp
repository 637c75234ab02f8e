// The second stage of tokenizing: cuts text into words, which no token spans.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/text/tokenizer/regex.hpp"

namespace baton::model {

struct Word {
  std::string_view text;  // Valid UTF-8, and not empty.
  bool is_first = false;  // Whether nothing at all comes before it, not even an added token.
};

using VisitWord = std::function<void(Word)>;

// Each match is a word, and so is each stretch between matches.
struct Split {
  Regex regex;

  void apply(Word word, const VisitWord& visit) const;
};

// Respells bytes in the byte alphabet.
struct ByteLevel {
  bool add_prefix_space = false;
  std::optional<Regex> regex;

  void apply(Word word, const VisitWord& visit) const;
};

// Respells spaces as SentencePiece's marker.
struct Metaspace {
  enum class PrependTo : std::uint8_t { none, first, all };

  std::string marker;  // Not empty.
  PrependTo prepend_to = PrependTo::all;
  bool split = true;  // Whether each marker starts a word.

  void apply(Word word, const VisitWord& visit) const;
};

using PreTokenizerStep = std::variant<Split, ByteLevel, Metaspace>;

// Each step cuts the words of the one before. A word's text lasts only for its visit.
void pre_tokenize(std::span<const PreTokenizerStep> steps, Word word, const VisitWord& visit);

}  // namespace baton::model
