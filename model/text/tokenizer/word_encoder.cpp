#include "model/text/tokenizer/word_encoder.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "model/text/tokenizer/long_word.hpp"

namespace baton::model {

WordEncoder::WordEncoder(const WordModel& model, std::size_t text_bytes, std::size_t max_tokens, Pace& pace)
    : model_(model), max_tokens_(max_tokens), pace_(pace), cache_(text_bytes), merger_(model.merges(), pace) {
  // Prose and code have three to five bytes a token.
  tokens_.reserve(std::min(text_bytes / 3, max_tokens));
}

void WordEncoder::add_token(Token token) {
  tokens_.push_back(token);
  pace_.spend(8);
  check_count();
}

// Nearly every word is short, cached, and of a few tokens. Those take a path with no branch on their size.
void WordEncoder::add_words(const Words& words) {
  constexpr WordKey too_long{.low = 1, .high = 0};  // No entry has this key.
  const char* source_end = words.source.data() + words.source.size();
  std::array<WordKey, Words::most> keys;
  WordKey* key = keys.data();
  for (const std::string_view word : words.list) {
    if (word.size() > WordKey::most_bytes) {
      *key = too_long;
    } else {
      *key = source_end - word.data() >= 16 ? WordKey::read(word.data(), word.size()) : WordKey::of(word);
    }
    cache_.prefetch(*key++);
  }

  // The other words wait until the end, by when their slots among the whole words have been fetched.
  struct Waiting {
    std::uint16_t index;
    std::uint16_t tokens_before;
  };
  std::array<Waiting, Words::most> waiting;
  std::size_t waiting_count = 0;
  std::array<Token, Words::most * WordCache::inline_tokens> found;
  std::size_t found_count = 0;
  for (std::size_t index = 0; index < words.list.size(); ++index) {
    const WordCache::Entry& entry = cache_.probe(keys[index]);
    if (entry.key == keys[index] && entry.count <= WordCache::inline_tokens) [[likely]] {
      std::memcpy(&found[found_count], entry.numbers.data(), sizeof entry.numbers);
      found_count += entry.count;
    } else {
      waiting[waiting_count++] = {static_cast<std::uint16_t>(index), static_cast<std::uint16_t>(found_count)};
      model_.prefetch_whole(keys[index]);
    }
  }

  std::size_t added = 0;
  for (const Waiting& word : std::span(waiting).first(waiting_count)) {
    tokens_.insert(tokens_.end(), found.data() + added, found.data() + word.tokens_before);
    added = word.tokens_before;
    add_word(words.list[word.index], keys[word.index]);
  }
  tokens_.insert(tokens_.end(), found.data() + added, found.data() + found_count);
  pace_.spend(words.list.size());
  check_count();
}

void WordEncoder::add_word(std::string_view word, const WordKey& short_key) {
  if (word.size() > WordCache::most_word_bytes) {
    check_count();
    if (const auto whole = model_.find_unmerged(word)) {
      tokens_.push_back(*whole);
    } else {
      merge_long_word(model_, word, max_tokens_, pace_, tokens_);
    }
    return;
  }
  pace_.spend(word.size());
  const bool is_short = word.size() <= WordKey::most_bytes;
  const WordKey key = is_short ? short_key : WordCache::long_key(word);
  const std::size_t start = tokens_.size();
  if (const auto& entry = cache_.probe(key); entry.key == key && (is_short || cache_.spells(entry, word))) {
    const bool is_inline = is_short && entry.count <= WordCache::inline_tokens;
    for (std::size_t index = 0; index < entry.count; ++index) {
      tokens_.push_back(is_inline ? entry.numbers[index] : tokens_[entry.numbers[0] + index]);
    }
    return;
  }

  add_uncached(word, key);
  if (start > std::numeric_limits<Token>::max()) return;
  WordCache::Entry entry{.key = key, .count = static_cast<std::uint32_t>(tokens_.size() - start)};
  if (is_short && entry.count <= WordCache::inline_tokens) {
    std::copy_n(tokens_.data() + start, entry.count, entry.numbers.begin());
  } else {
    entry.numbers[0] = static_cast<Token>(start);
  }
  cache_.add(entry, word);
}

void WordEncoder::add_uncached(std::string_view word, const WordKey& key) {
  const bool is_short = word.size() <= WordKey::most_bytes;
  if (const auto whole = is_short ? model_.find_whole(key) : model_.find_unmerged(word)) {
    tokens_.push_back(*whole);
    return;
  }
  WordModel::Unspelled rest{word};
  symbols_.clear();
  model_.spell(rest, word.size(), symbols_);
  for (const Merger::Piece& piece : merger_.merge(symbols_)) tokens_.push_back(piece.token);
}

void WordEncoder::check_count() const {
  if (tokens_.size() > max_tokens_) throw EncodingStopped{};
}

}  // namespace baton::model
