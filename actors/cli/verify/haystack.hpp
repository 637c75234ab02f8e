// A needle-in-a-haystack test: a text of any length with facts planted evenly through it, and a question for
// each fact.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace baton::verify {

struct Fact {
  std::string question;  // The start of a sentence, which the answer ends.
  std::string answer;
};

struct Haystack {
  std::string text;
  std::vector<Fact> facts;  // From the first to the last.
};

// Paragraphs of filler differ only in a decoy, so each adds nearly the same number of tokens.
Haystack make_haystack(int paragraphs, int facts, std::uint32_t seed);

}  // namespace baton::verify
