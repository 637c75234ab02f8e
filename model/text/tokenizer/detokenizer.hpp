// The incremental detokenizer: turns tokens into text one token at a time, for streaming.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// The pieces that push() and finish() return are each valid UTF-8, and add up to what `tokenizers` decodes.
// The tokenizer must outlive the detokenizer.
class Detokenizer {
 public:
  // SentencePiece-style models drop the first space of a new text, such as a chat answer. The continuation
  // of a prompt keeps it. Byte-level models always keep it.
  enum class Start : std::uint8_t { new_text, continuation };
  enum class Specials : std::uint8_t { skipped, kept };

  // The tokens in `markers` are never skipped. That list must outlive the detokenizer too.
  explicit Detokenizer(const Tokenizer& tokenizer, Start start = Start::new_text,
                       Specials specials = Specials::skipped, std::span<const Token> markers = {});

  // The text that this token completes. An unfinished character is held back. So is a run of
  // SentencePiece's <0xNN> tokens, until it ends: one bad byte turns each byte of the run into U+FFFD.
  std::string push(Token token);
  // What was held back. An unfinished character becomes U+FFFD.
  std::string finish();

 private:
  bool is_skipped(Token token) const;
  std::string release_characters();
  std::string release_fallback_run();
  std::string drop_leading_space(std::string text);

  const Tokenizer* tokenizer_;
  Specials specials_;
  std::span<const Token> markers_;
  LeadingSpace leading_space_;  // `kept` once the text has begun.
  std::string unfinished_;      // The first bytes of a character.
  std::string fallback_run_;    // The bytes of the latest <0xNN> tokens.
};

}  // namespace baton::model
