#include "model/text/tokenizer/tokenizer.hpp"

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

#include "model/text/tokenizer/byte_alphabet.hpp"
#include "model/text/tokenizer/tokenizer_config.hpp"
#include "model/text/tokenizer/tokenizer_file.hpp"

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
  return {.bytes = decoding.replace ? decoding.replace->apply(spelling) : std::string(spelling)};
}

}  // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(TokenizerFile stages) : file(std::move(stages)) {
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
    if (token.normalized) token.content = normalize(file.normalizer, token.content);
    define(token.id, token.content).is_special = token.special;
    AddedTokenMatcher& matcher = token.normalized ? normalized_added : raw_added;
    matcher.add(std::move(token));
  }

  const DecodedToken& lookup(Token token) const {
    static const DecodedToken missing;
    const auto index = static_cast<std::size_t>(token);
    return index < decoded.size() ? decoded[index] : missing;
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const {
    bool is_first = true;
    for (const auto& segment : raw_added.split(text)) {
      encode_normalized(normalize(file.normalizer, segment.text), std::exchange(is_first, false), tokens);
      if (segment.token) tokens.push_back(*segment.token);
    }
  }

  void encode_normalized(std::string_view text, bool is_first, std::vector<Token>& tokens) const {
    const VisitWord encode_word = [&](Word word) { file.model.encode(word.text, tokens); };
    for (const auto& segment : normalized_added.split(text)) {
      if (!segment.text.empty()) pre_tokenize(file.pre_tokenizer, {segment.text, is_first}, encode_word);
      if (segment.token) tokens.push_back(*segment.token);
      is_first = false;
    }
  }

  TokenizerFile file;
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
  const Frame& frame = pipeline_->file.frame;
  std::vector<Token> tokens;
  if (add_special_tokens) tokens = frame.before;
  pipeline_->encode(valid_utf8(text), tokens);
  if (add_special_tokens) tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  return tokens;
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
