#include "model/text/tokenizer/tokenizer.hpp"

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

#include "model/text/tokenizer/byte_alphabet.hpp"
#include "model/text/tokenizer/repair.hpp"
#include "model/text/tokenizer/tokenizer_config.hpp"
#include "model/text/tokenizer/tokenizer_file.hpp"
#include "model/text/tokenizer/word_encoder.hpp"

namespace baton::model {
namespace {

struct DecodedToken {
  std::string bytes;
  bool is_fallback_byte = false;
  bool is_special = false;
};

// The byte that a spelling such as <0x0A> stands for.
std::optional<char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  std::uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

DecodedToken decode(const Decoding& decoding, std::string_view spelling) {
  if (decoding.byte_level) return {.bytes = from_byte_alphabet(spelling)};
  if (const auto byte = decoding.byte_fallback ? fallback_byte(spelling) : std::nullopt) {
    return {.bytes = std::string(1, *byte), .is_fallback_byte = true};
  }
  Pace pace;
  std::string storage;
  return {.bytes =
              std::string(decoding.replace ? decoding.replace->apply(spelling, storage, pace) : spelling)};
}

// A last ByteLevel step would only respell each word, so the model reads the word's bytes instead.
Alphabet take_alphabet(std::vector<PreTokenizerStep>& steps) {
  if (steps.empty() || !std::holds_alternative<ByteLevel>(steps.back())) return Alphabet::characters;
  steps.pop_back();
  return Alphabet::bytes;
}

}  // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(TokenizerFile stages)
      : file(std::move(stages)), words(file.model, take_alphabet(file.pre_tokenizer)) {
    if (const auto bytes = words.bytes_that_join(MarkerRuns::marker))
      file.pre_tokenizer.emplace_back(MarkerRuns{*bytes});
    for (const auto& [spelling, token] : file.model.vocabulary()) define(token, spelling);
    for (const AddedToken& token : file.added_tokens) add(token);
  }

  DecodedToken& define(Token token, std::string_view spelling) {
    const auto index = static_cast<std::size_t>(token);
    if (index >= decoded.size()) decoded.resize(index + 1);
    decoded[index] = decode(file.decoding, spelling);
    // SentencePiece's marker matches itself in the text, as well as the shorter space that it decodes to.
    const std::size_t length = file.decoding.byte_level ? decoded[index].bytes.size() : spelling.size();
    longest_token_bytes = std::max(longest_token_bytes, length);
    return decoded[index];
  }

  void add(AddedToken token) {
    longest_token_bytes = std::max(longest_token_bytes, token.content.size());
    if (token.normalized) {
      Pace pace;
      std::string storage;
      token.content = std::string(normalize(file.normalizer, token.content, storage, pace));
    }
    define(token.id, token.content).is_special = token.special;
    AddedTokenMatcher& matcher = token.normalized ? normalized_added : raw_added;
    matcher.add(std::move(token));
  }

  const DecodedToken& lookup(Token token) const {
    static const DecodedToken missing;
    const auto index = static_cast<std::size_t>(token);
    return index < decoded.size() ? decoded[index] : missing;
  }

  void encode(std::string_view text, Pace& pace, WordEncoder& encoder) const {
    bool is_first = true;
    const VisitWords encode_words = [&](const Words& batch) { encoder.add_words(batch); };
    const AddedTokenMatcher::VisitSegment encode_normalized = [&](std::string_view plain,
                                                                  std::optional<Token> token) {
      const Words whole{.list = {&plain, 1}, .source = plain, .is_first = std::exchange(is_first, false)};
      if (!plain.empty()) pre_tokenize(file.pre_tokenizer, whole, pace, encode_words);
      if (token) encoder.add_token(*token);
    };
    raw_added.split(text, pace, [&](std::string_view plain, std::optional<Token> token) {
      std::string storage;
      normalized_added.split(normalize(file.normalizer, plain, storage, pace), pace, encode_normalized);
      if (token) encoder.add_token(*token);
    });
  }

  // Throws EncodingStopped when a limit is reached.
  std::vector<Token> encode(std::string_view text, bool add_special_tokens,
                            const EncodeLimits& limits) const {
    static const Frame no_frame;
    const Frame& frame = add_special_tokens ? file.frame : no_frame;
    Pace pace(limits.go_on);
    WordEncoder encoder(words, text.size(), limits.max_tokens, pace);
    std::string storage;
    for (const Token token : frame.before) encoder.add_token(token);
    encode(repair_utf8(text, storage, pace), pace, encoder);
    for (const Token token : frame.after) encoder.add_token(token);
    return encoder.take_tokens();
  }

  TokenizerFile file;
  WordModel words;  // Refers to `file.model`.
  AddedTokenMatcher raw_added;
  AddedTokenMatcher normalized_added;
  std::vector<DecodedToken> decoded;  // By id.
  std::size_t longest_token_bytes = 0;
};

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  TokenizerFile file = read_tokenizer_file(folder / "tokenizer.json");
  apply_tokenizer_config(folder, file);
  pipeline_ = std::make_shared<Pipeline>(std::move(file));
}

std::vector<Token> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  return pipeline_->encode(text, add_special_tokens, EncodeLimits{});
}

std::optional<std::vector<Token>> Tokenizer::encode_within(std::string_view text, bool add_special_tokens,
                                                           const EncodeLimits& limits) const {
  if (limits.go_on && !limits.go_on()) return std::nullopt;
  try {
    return pipeline_->encode(text, add_special_tokens, limits);
  } catch (const EncodingStopped&) {
    return std::nullopt;
  }
}

std::string_view Tokenizer::bytes_of(Token token) const {
  return pipeline_->lookup(token).bytes;
}

bool Tokenizer::is_special(Token token) const {
  return pipeline_->lookup(token).is_special;
}

bool Tokenizer::is_fallback_byte(Token token) const {
  return pipeline_->lookup(token).is_fallback_byte;
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  for (const AddedToken& token : pipeline_->file.added_tokens) {
    if (token.content == spelling) return token.id;
  }
  return pipeline_->file.model.find(spelling);
}

std::size_t Tokenizer::size() const {
  return pipeline_->decoded.size();
}

std::size_t Tokenizer::longest_token_bytes() const {
  return pipeline_->longest_token_bytes;
}

LeadingSpace Tokenizer::leading_space() const {
  return pipeline_->file.decoding.leading_space;
}

}  // namespace baton::model
