// Hand-written twins of the regular expressions that well-known tokenizers split by. They are many times
// faster than PCRE2, take linear time, and keep the pace inside a huge word.
#pragma once

#include <string>
#include <string_view>

#include "model/text/tokenizer/pace.hpp"
#include "model/text/tokenizer/words.hpp"

namespace baton::model {

// What the ByteLevel step splits by.
inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What the Digits step splits by.
std::string digits_pattern(bool individual_digits);

// Adds the words that Regex::split would visit. The text must be valid UTF-8.
using Splitter = void (*)(std::string_view text, Pace& pace, WordBatch& words);

// Null for a pattern that has no twin.
Splitter find_splitter(std::string_view pattern);

}  // namespace baton::model
