#include "model/text/tokenizer/word_model.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include "model/text/tokenizer/byte_alphabet.hpp"
#include "model/text/tokenizer/merger.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

constexpr std::uint32_t whole_share = 1U << 24U;

// Whether a merged token's spelling is sure to be its symbols' spellings in a row, none of them empty.
bool spellings_tell_symbols(const Vocabulary& vocabulary) {
  std::vector<bool> is_taken;
  for (const auto& [spelling, token] : vocabulary) {
    const auto index = static_cast<std::size_t>(token);
    if (index >= is_taken.size()) is_taken.resize(index + 1);
    if (spelling.empty() || is_taken[index]) return false;
    is_taken[index] = true;
  }
  return true;
}

}  // namespace

WordModel::WordModel(const Bpe& bpe, Alphabet alphabet) : bpe_(bpe), alphabet_(alphabet) {
  for (std::size_t index = 0; index < byte_symbols_.size(); ++index) {
    const std::string byte(1, static_cast<char>(index));
    // The vocabulary is UTF-8, so it has no spelling that is one byte above ASCII.
    byte_symbols_[index] =
        bpe.find(alphabet == Alphabet::bytes ? to_byte_alphabet(byte) : byte).value_or(no_token);
  }
  find_whole_words();
  measure_tokens();
}

void WordModel::spell(Unspelled& word, std::size_t bytes, std::vector<Token>& symbols) const {
  const std::string_view text = word.text;
  const std::size_t stop = std::min(bytes, text.size());
  std::size_t place = 0;
  while (place < stop) {
    const Token symbol = byte_symbols_[static_cast<std::uint8_t>(text[place])];
    if (symbol != no_token) {
      symbols.push_back(symbol);
      word.after_unknown = false;
      ++place;
    } else if (alphabet_ == Alphabet::bytes) {
      bpe_.append_symbols(to_byte_alphabet(text.substr(place++, 1)), word.after_unknown, symbols);
    } else {
      const std::size_t size = scanning::read_character(&text[place]).size;
      bpe_.append_symbols(text.substr(place, size), word.after_unknown, symbols);
      place += size;
    }
  }
  word.text.remove_prefix(place);
}

std::size_t WordModel::place_of(const WordKey& key) const {
  std::size_t place = key.hash() >> shift_;
  while (whole_words_[place].token != no_token && whole_words_[place].key != key) {
    place = (place + 1) & (whole_words_.size() - 1);
  }
  return place;
}

std::optional<Token> WordModel::find_whole(const WordKey& key) const {
  const Token token = whole_words_[place_of(key)].token;
  return token == no_token ? std::nullopt : std::optional(token);
}

std::optional<Token> WordModel::find_unmerged(std::string_view word) const {
  if (!bpe_.ignores_merges() || word.size() > longest_spelling_) return std::nullopt;
  return alphabet_ == Alphabet::bytes ? bpe_.find(to_byte_alphabet(word)) : bpe_.find(word);
}

// Merges do not build every token from its own spelling, so each spelling is put through them.
void WordModel::find_whole_words() {
  whole_words_.resize(std::bit_ceil(2 * bpe_.vocabulary().size() + 2));
  shift_ = 64 - std::countr_zero(whole_words_.size());
  Pace pace;
  Merger merger(merges(), pace);
  std::vector<Token> symbols;
  for (const auto& [spelling, token] : bpe_.vocabulary()) {
    const std::string word = alphabet_ == Alphabet::bytes ? from_byte_alphabet(spelling) : spelling;
    if (word.empty() || word.size() > WordKey::most_bytes) continue;
    if (bpe_.ignores_merges()) {
      if (alphabet_ == Alphabet::bytes && to_byte_alphabet(word) != spelling) continue;
    } else {
      Unspelled rest{word};
      symbols.clear();
      spell(rest, word.size(), symbols);
      const auto pieces = merger.merge(symbols);
      if (pieces.size() != 1 || pieces.front().token != token) continue;
    }
    const WordKey key = WordKey::of(word);
    whole_words_[place_of(key)] = {key, token};
  }
}

// If the longest token that holds a byte has n bytes, that byte is at least 1/n of any token. So the shares
// of a word's bytes add up to no more than its tokens. A byte that may be dropped, or fused, has no share.
void WordModel::measure_tokens() {
  std::size_t most_characters = 0;
  std::array<std::size_t, 256> longest_with{};
  for (const auto& entry : bpe_.vocabulary()) {
    const std::string& spelling = entry.first;
    const std::size_t characters =
        spelling.size() - std::ranges::count_if(spelling, scanning::continues_character);
    longest_spelling_ = std::max(longest_spelling_, spelling.size());
    most_characters = std::max(most_characters, characters);
    for_each_character(spelling, [&](std::string_view character) {
      const auto byte = byte_of_letter(scanning::read_character(character.data()).code_point);
      if (!byte) return;
      std::size_t& longest = longest_with[static_cast<std::uint8_t>(*byte)];
      longest = std::max(longest, characters);
    });
  }
  if (!spellings_tell_symbols(bpe_.vocabulary())) return;
  most_symbols_ = most_characters;
  if (alphabet_ == Alphabet::characters) {
    if (bpe_.falls_back_on_every_byte()) shares_.fill(whole_share / longest_spelling_);
    return;
  }
  for (std::size_t byte = 0; byte < shares_.size(); ++byte) {
    if (byte_symbols_[byte] != no_token) shares_[byte] = whole_share / longest_with[byte];
  }
}

bool WordModel::needs_more_than(std::size_t count, std::string_view word, Pace& pace) const {
  if (word.size() <= count) return false;
  std::uint64_t sum = 0;
  for (std::size_t start = 0; start < word.size(); start += Pace::block) {
    const std::string_view block = word.substr(start, Pace::block);
    for (const char byte : block) sum += shares_[static_cast<std::uint8_t>(byte)];
    if (sum > count * whole_share) return true;
    pace.spend(block.size());
  }
  return false;
}

// A merge across such a cut would make a token in which the character follows another one. With a fallback
// for every byte, no character between the two can have been dropped.
std::optional<std::bitset<256>> WordModel::bytes_that_join(std::string_view character) const {
  if (alphabet_ != Alphabet::characters || bpe_.ignores_merges() || !most_symbols_) return std::nullopt;
  if (!bpe_.falls_back_on_every_byte() || !bpe_.find(character)) return std::nullopt;
  std::bitset<256> bytes;
  for (const auto& entry : bpe_.vocabulary()) {
    const std::string_view spelling = entry.first;
    for (std::size_t place = spelling.find(character, 1); place != std::string_view::npos;
         place = spelling.find(character, place + 1)) {
      const std::string_view before = spelling.substr(0, place);
      if (before.find("<0x") != std::string_view::npos) return std::nullopt;  // It may stand for any byte.
      if (!before.ends_with(character)) bytes.set(static_cast<std::uint8_t>(before.back()));
    }
  }
  return bytes;
}

}  // namespace baton::model
