// Tokens to text, one token at a time, for streaming.
#pragma once

#include <cstdint>
#include <string>

#include "model/text/tokenizer.hpp"

namespace baton::model {

// The pieces that push() and finish() return are each valid UTF-8, and add up to what `tokenizers` decodes
// when it skips special tokens. The tokenizer must outlive the detokenizer.
class Detokenizer {
 public:
  // SentencePiece-style models drop the first space of a new text, such as a chat answer. The continuation
  // of a prompt keeps it. Byte-level models always keep it.
  enum class Start : std::uint8_t { new_text, continuation };

  explicit Detokenizer(const Tokenizer& tokenizer, Start start = Start::new_text);

  // The text that this token completes. An unfinished character is held back.
  std::string push(Token token);
  // What was held back, as U+FFFD.
  std::string finish();

 private:
  std::string release(std::size_t count);

  const Tokenizer* tokenizer_;
  bool strip_space_;
  std::string held_;
};

}  // namespace baton::model
