// The tokenizer: turns text into tokens, as the `tokenizers` library does it for a model's tokenizer.json.
//
// Covers byte-level BPE and SentencePiece-style BPE with byte fallback. Any other component is refused at
// load, by name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {

// What decoding does at the start of a text, where SentencePiece-style encoding has put a space.
enum class LeadingSpace : std::uint8_t { kept, first_dropped, dropped_from_first_token };

// Bounds on one call of `encode_within`.
struct EncodeLimits {
  std::size_t max_tokens = SIZE_MAX;  // Counts the tokens that `add_special_tokens` adds, too.
  // Called after every millisecond or two of work, also within one huge word. It may block, and may be empty.
  std::function<bool()> go_on;
};

// Immutable, so any thread may use it. Copies share one vocabulary.
class Tokenizer {
 public:
  // Reads tokenizer.json and tokenizer_config.json in the model's folder.
  explicit Tokenizer(const std::filesystem::path& folder);

  // Bytes that are not valid UTF-8 count as U+FFFD. Special tokens written in the text are always recognised;
  // `add_special_tokens` adds those that the tokenizer puts around a text, such as a first BOS.
  std::vector<Token> encode(std::string_view text, bool add_special_tokens) const;
  // As `encode`, but gives nothing if the text has more than `max_tokens` tokens or if `go_on` returns false.
  std::optional<std::vector<Token>> encode_within(std::string_view text, bool add_special_tokens,
                                                  const EncodeLimits& limits) const;

  // The token's bytes, which may be only part of a character. Empty for an id that the tokenizer lacks, as
  // models pad their vocabulary.
  std::string_view bytes_of(Token token) const;
  bool is_special(Token token) const;
  // Whether this is one of SentencePiece's <0xNN> tokens.
  bool is_fallback_byte(Token token) const;
  // The token that has this spelling in tokenizer.json, such as "<|im_end|>".
  std::optional<Token> find(std::string_view spelling) const;

  // One more than the highest id.
  std::size_t size() const;
  // A text of more than n times this many bytes takes more than n tokens, unless the tokenizer shortens or
  // drops some of it (NFC, bytes that the vocabulary lacks, spaces that an added token strips).
  std::size_t longest_token_bytes() const;
  LeadingSpace leading_space() const;

 private:
  struct Pipeline;
  std::shared_ptr<const Pipeline> pipeline_;
};

}  // namespace baton::model
