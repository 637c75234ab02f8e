// The second stage of tokenizing: cuts text into words, which no token spans.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "model/text/tokenizer/regex.hpp"
#include "model/text/tokenizer/splitters.hpp"
#include "model/text/tokenizer/words.hpp"

namespace baton::model {

// Each match is a word, and so is each stretch between matches.
class Split {
 public:
  explicit Split(std::string_view pattern);

  void apply(const Words& words, Pace& pace, const VisitWords& visit) const;

 private:
  Splitter splitter_;
  std::optional<Regex> regex_;  // For a pattern that has no splitter.
};

// Ends a word after each delimiter.
struct SplitAfter {
  std::string delimiter;  // Not empty.

  void apply(const Words& words, Pace& pace, const VisitWords& visit) const;
};

// Puts a space before each word that starts without one.
struct PrefixSpace {
  void apply(const Words& words, Pace& pace, const VisitWords& visit) const;
};

// Respells bytes in the byte alphabet.
struct ByteLevel {
  void apply(const Words& words, Pace& pace, const VisitWords& visit) const;
};

// Respells spaces as SentencePiece's marker.
struct Metaspace {
  enum class PrependTo : std::uint8_t { none, first, all };

  std::string marker;  // Not empty.
  PrependTo prepend_to = PrependTo::all;
  bool split = true;  // Whether each marker starts a word.

  void apply(const Words& words, Pace& pace, const VisitWords& visit) const;
};

// Starts a word at each run of markers. No file asks for this step. A SentencePiece-style tokenizer takes its
// whole text for one word, and this step makes words short enough to cache where that changes no token.
struct MarkerRuns {
  static constexpr std::string_view marker = "▁";
  // A run that follows one of these bytes starts no word, as a token may span that place.
  std::bitset<256> joining_bytes;

  void apply(const Words& words, Pace& pace, const VisitWords& visit) const;
};

using PreTokenizerStep = std::variant<Split, SplitAfter, PrefixSpace, ByteLevel, Metaspace, MarkerRuns>;

// Each step cuts the words of the one before.
void pre_tokenize(std::span<const PreTokenizerStep> steps, const Words& words, Pace& pace,
                  const VisitWords& visit);

}  // namespace baton::model
