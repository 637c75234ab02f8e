// The last stage of tokenizing: turns the words of one text into tokens, by the cheapest way that fits each.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "model/text/tokenizer/merger.hpp"
#include "model/text/tokenizer/word_cache.hpp"
#include "model/text/tokenizer/word_model.hpp"
#include "model/text/tokenizer/words.hpp"

namespace baton::model {

// Throws EncodingStopped when the tokens pass `max_tokens`.
class WordEncoder {
 public:
  WordEncoder(const WordModel& model, std::size_t text_bytes, std::size_t max_tokens, Pace& pace);

  void add_words(const Words& words);
  void add_token(Token token);

  std::vector<Token> take_tokens() { return std::move(tokens_); }

 private:
  void add_word(std::string_view word, const WordKey& short_key);
  void add_uncached(std::string_view word, const WordKey& key);
  void check_count() const;

  const WordModel& model_;
  std::size_t max_tokens_;
  Pace& pace_;
  WordCache cache_;
  Merger merger_;
  std::vector<Token> symbols_;
  std::vector<Token> tokens_;
};

}  // namespace baton::model
