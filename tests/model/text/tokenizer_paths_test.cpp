// Holds each fast path of the tokenizer to a plain way of doing the same, on seeded input.
#include <doctest/doctest.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>

#include "model/text/tokenizer/long_word.hpp"
#include "model/text/tokenizer/nfc.hpp"
#include "model/text/tokenizer/regex.hpp"
#include "model/text/tokenizer/repair.hpp"
#include "model/text/tokenizer/splitters.hpp"
#include "model/text/tokenizer/word_encoder.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

using Fragments = std::vector<std::string>;

std::string random_fragments(std::mt19937& random, const Fragments& fragments, std::size_t most) {
  std::string text;
  for (std::size_t count = 1 + random() % most; count > 0; --count) {
    const std::string& fragment = fragments[random() % fragments.size()];
    for (std::size_t copies = random() % 40 == 0 ? random() % 70 : 0; copies > 0; --copies) text += fragment;
    text += fragment;
  }
  return text;
}

// As the files spell them.
Fragments published_patterns() {
  const std::string start = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})";
  const std::string end = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  return {std::string(gpt2_pattern),
          start + end,
          start + "{1,3}" + end,
          R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
          R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
          digits_pattern(true),
          digits_pattern(false),
          R"(\p{N}{1,3})",
          "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+",
          R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
          "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"};
}

bool splits_alike(Splitter splitter, const Regex& regex, std::string_view text) {
  std::vector<std::size_t> expected;
  regex.split(text, [&](std::string_view word) { expected.push_back(word.size()); });
  std::vector<std::size_t> sizes;
  const VisitWords visit = [&](const Words& words) {
    for (const std::string_view word : words.list) sizes.push_back(word.size());
  };
  Pace pace;
  WordBatch batch(text, true, pace, visit);
  splitter(text, pace, batch);
  batch.flush();
  return sizes == expected;
}

TEST_CASE("each splitter cuts random text as its regex does") {
  const Fragments ascii{"the", "A",   "z",   " ",   " ",  " ",  "  ", "\n",   "\r\n", "\t", "\v",
                        "1",   "234", ".",   "(",   "_",  "@",  "[",  "`",    "{",    "'",  "'s",
                        "'T",  "'re", "'vE", "'ll", "'l", "'m", "'D", "\x1F", "\x7F"};
  Fragments mixed{"é",      "'\u017F", "你",     "\u3040",     "\u30FF",     "\u9FA6",    "\u0301",
                  "²",      "٣",       "\u0085", "\u00A0",     "\u2028",     "\u3000",    "\u180E",
                  "\u200D", "—",       "😀",      "\U00010D40", "\U00011DE0", "\U00031350"};
  mixed.insert(mixed.end(), ascii.begin(), ascii.end());
  std::mt19937 random(1);
  for (const std::string& pattern : published_patterns()) {
    INFO(pattern);
    const Splitter splitter = find_splitter(pattern);
    REQUIRE((splitter != nullptr));
    const Regex regex(pattern);
    for (int round = 0; round < 1500; ++round) {
      const std::string text =
          random_fragments(random, round % 3 == 0 ? mixed : ascii, round % 50 == 0 ? 900 : 60);
      REQUIRE_MESSAGE(splits_alike(splitter, regex, text), text);
    }
  }
}

TEST_CASE("each splitter classes characters as its regex does") {
  std::string text;
  for (char32_t code_point = 0; code_point < 0x110000; code_point += code_point < 0x3400 ? 1 : 211) {
    if (code_point >= 0xD800 && code_point < 0xE000) continue;
    text += "abcdefgh" + to_utf8(code_point) + "!" + to_utf8(code_point) + "1";
  }
  for (const std::string& pattern : published_patterns()) {
    CHECK_MESSAGE(splits_alike(find_splitter(pattern), Regex(pattern), text), pattern);
  }
}

TEST_CASE("NFC gives what utf8proc gives, and copies no text that is already in NFC") {
  const Fragments fragments{"a",      "e",      "plain text", "é",      "ệ",          "\u0301",    "\u0302",
                            "\u0323", "\u0315", "\u0344",     "\u212B", "\u0958",     "\u093C",    "\u0B47",
                            "\u0B3E", "\u0F73", "\u1100",     "\u1161", "\u11A8",     "\uAC00",    "你",
                            "\uF900", "\u03B1", "\u0313",     "\u0345", "\U0001D160", "\U0002F800"};
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    const std::string text = random_fragments(random, fragments, 12);
    utf8proc_uint8_t* composed = utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str()));
    const std::string expected = reinterpret_cast<const char*>(composed);
    std::free(composed);
    Pace pace;
    std::string storage;
    REQUIRE(Nfc{}.apply(text, storage, pace) == expected);
    storage.clear();
    REQUIRE(Nfc{}.apply(expected, storage, pace) == expected);
    REQUIRE(storage.empty());
  }
}

TEST_CASE("repair in blocks gives what repair of the whole gives") {
  const Fragments fragments{"a",    "é",    "你",   "😀",    "\x80", "\x8F", "\x90", "\x9F", "\xA0", "\xBF",
                            "\xC1", "\xC2", "\xE0", "\xE1", "\xED", "\xF0", "\xF1", "\xF4", "\xF5"};
  std::mt19937 random(3);
  for (int round = 0; round < 5000; ++round) {
    const std::size_t padding = round % 10 == 0 ? Pace::block - random() % 6 : 0;
    const std::string text = std::string(padding, 'a') + random_fragments(random, fragments, 4);
    Pace pace;
    std::string storage;
    REQUIRE(repair_utf8(text, storage, pace) == valid_utf8(text));
    REQUIRE(storage.empty() == is_valid_utf8(text));
  }
}

using MergeList = std::vector<std::pair<std::string, std::string>>;

// Byte-pair encoding by its definition. A letter that no merge names is not in the vocabulary.
class PlainBpe {
 public:
  explicit PlainBpe(const MergeList& merges) : merges_(merges) {
    for (const auto& [left, right] : merges) {
      for (const std::string& spelling : {left, right, left + right})
        vocabulary_.emplace(spelling, vocabulary_.size());
    }
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      const auto& [left, right] = merges[rank];
      ranks_[{vocabulary_[left], vocabulary_[right]}] = rank;
    }
  }

  Bpe to_bpe() const {
    Bpe bpe(vocabulary_, {});
    for (const auto& [left, right] : merges_) bpe.add_merge(left, right);
    return bpe;
  }

  std::vector<Token> encode(std::string_view word) const {
    std::vector<Token> tokens;
    for_each_character(word, [&](std::string_view letter) {
      if (const auto found = vocabulary_.find(letter); found != vocabulary_.end())
        tokens.push_back(found->second);
    });
    std::vector<std::size_t> ranks;  // Of each token with the next.
    for (std::size_t index = 0; index < tokens.size(); ++index) ranks.push_back(rank_at(tokens, index));
    while (!ranks.empty()) {
      const std::size_t index = std::min_element(ranks.data(), ranks.data() + ranks.size()) - ranks.data();
      if (ranks[index] == SIZE_MAX) break;
      const auto& [left, right] = merges_[ranks[index]];
      tokens[index] = vocabulary_.at(left + right);
      tokens.erase(tokens.begin() + index + 1);
      ranks.erase(ranks.begin() + index + 1);
      ranks[index] = rank_at(tokens, index);
      if (index > 0) ranks[index - 1] = rank_at(tokens, index - 1);
    }
    return tokens;
  }

 private:
  std::size_t rank_at(const std::vector<Token>& tokens, std::size_t index) const {
    const auto found =
        index + 1 < tokens.size() ? ranks_.find({tokens[index], tokens[index + 1]}) : ranks_.end();
    return found == ranks_.end() ? SIZE_MAX : found->second;
  }

  MergeList merges_;
  Vocabulary vocabulary_;
  std::map<std::pair<Token, Token>, std::size_t> ranks_;
};

// Shuffled, a merge may outrank those that build its parts, which no training would give but a file may.
MergeList random_merges(std::mt19937& random, bool is_shuffled) {
  Fragments tokens{"a", "b", "é"};
  MergeList merges;
  while (merges.size() < 400) {
    const std::string left = tokens[random() % (1 + random() % tokens.size())];
    const std::string right = tokens[random() % (1 + random() % tokens.size())];
    if (left.size() + right.size() > 18) continue;
    merges.emplace_back(left, right);
    tokens.push_back(left + right);
  }
  if (is_shuffled) std::shuffle(merges.begin(), merges.end(), random);
  return merges;
}

std::optional<std::vector<Token>> merge_in_windows(const WordModel& model, std::string_view word,
                                                   std::size_t window, std::size_t max_tokens) {
  Pace pace;
  std::vector<Token> tokens;
  try {
    merge_long_word(model, word, max_tokens, pace, tokens, window);
  } catch (const EncodingStopped&) {
    return std::nullopt;
  }
  return tokens;
}

TEST_CASE("windows of any width give the tokens of the whole word, and refuse no word that fits") {
  std::mt19937 random(4);
  for (int round = 0; round < 30; ++round) {
    const PlainBpe plain(random_merges(random, round % 2 == 0));
    const Bpe bpe = plain.to_bpe();
    const WordModel model(bpe, Alphabet::characters);
    for (int each = 0; each < 10; ++each) {
      const std::string word = random_fragments(random, {"a", "b", "é", "ab", "?"}, 150);
      const std::vector<Token> expected = plain.encode(word);
      for (const std::size_t window : {1, 5, 16, 40})
        REQUIRE(merge_in_windows(model, word, window, expected.size()) == expected);
    }
  }
}

TEST_CASE("a word's last letter may change tokens that are many windows before it") {
  // Later pairs merge first, so the letters pair up from the end. Only the pairs at even places merge
  // further.
  constexpr char32_t length = 600;
  const auto letter = [](char32_t place) { return to_utf8(0x4E00 + place); };
  MergeList merges;
  for (char32_t place = length - 1; place > 0; --place) merges.emplace_back(letter(place - 1), letter(place));
  std::string word;
  for (char32_t place = 0; place < length; place += 4) {
    merges.emplace_back(letter(place) + letter(place + 1), letter(place + 2) + letter(place + 3));
    word += merges.back().first + merges.back().second;
  }
  const PlainBpe plain(merges);
  const Bpe bpe = plain.to_bpe();
  const WordModel model(bpe, Alphabet::characters);
  const std::string shorter = word.substr(0, word.size() - letter(0).size());
  REQUIRE(plain.encode(word).size() == length / 4);
  REQUIRE(plain.encode(shorter).size() == length / 2);
  for (const std::string& each : {word, shorter}) {
    const std::vector<Token> expected = plain.encode(each);
    for (const std::size_t window : {16, 17, 399, 400})
      CHECK(merge_in_windows(model, each, window, expected.size()) == expected);
  }
}

TEST_CASE("cached and whole words get the tokens that merges give") {
  std::mt19937 random(5);
  for (int round = 0; round < 12; ++round) {
    const PlainBpe plain(random_merges(random, round % 2 == 0));
    const Bpe bpe = plain.to_bpe();
    const WordModel model(bpe, Alphabet::characters);
    std::vector<std::pair<std::string, std::vector<Token>>> known;
    while (known.size() < 100) {
      const std::string word =
          random_fragments(random, {"a", "b", "é", std::string(1, '\0')}, known.size() % 2 == 0 ? 5 : 25);
      known.emplace_back(word, plain.encode(word));
    }
    Pace pace;
    // The smallest cache evicts all the time, and the larger one seldom.
    WordEncoder encoder(model, round < 6 ? 0 : 1 << 16, SIZE_MAX, pace);
    std::vector<Token> expected;
    for (int batch = 0; batch < 10; ++batch) {
      std::string source;
      source.reserve(1 << 20);
      std::vector<std::string_view> list;
      while (list.size() < Words::most) {
        const auto& [word, tokens] = known[random() % known.size()];
        source += word;
        list.push_back(std::string_view(source).substr(source.size() - word.size()));
        expected.insert(expected.end(), tokens.begin(), tokens.end());
      }
      encoder.add_words({.list = list, .source = source});
    }
    REQUIRE(encoder.take_tokens() == expected);
  }
}

TEST_CASE("a cache that has run out of room for long words starts afresh") {
  WordCache cache(1 << 20);
  const auto word_of = [](int number) { return std::to_string(number) + std::string(200, 'x'); };
  const auto is_cached = [&](int number) {
    const WordKey key = WordCache::long_key(word_of(number));
    const WordCache::Entry& entry = cache.probe(key);
    return entry.key == key && cache.spells(entry, word_of(number)) && entry.numbers[0] == number;
  };
  for (int number = 0; number < 6000; ++number) {
    cache.add({.key = WordCache::long_key(word_of(number)), .numbers = {number}}, word_of(number));
    REQUIRE(is_cached(number));
  }
  CHECK_FALSE(is_cached(0));
}

}  // namespace
}  // namespace baton::model
