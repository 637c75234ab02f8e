#include "model/text/tokenizer/bpe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "model/text/tokenizer/scanning.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {

Bpe::Bpe(Vocabulary vocabulary, const Options& options)
    : vocabulary_(std::move(vocabulary)),
      fuse_unknown_(options.fuse_unknown),
      ignore_merges_(options.ignore_merges) {
  for (const auto& [spelling, token] : vocabulary_) {
    if (!spelling.empty() && first_character(spelling) == spelling) {
      characters_[first_code_point(spelling)] = token;
    }
  }
  if (options.byte_fallback) {
    for (std::size_t byte = 0; byte < fallback_bytes_.size(); ++byte) {
      fallback_bytes_[byte] = find(fmt::format("<0x{:02X}>", byte));
    }
  }
  if (options.unknown_token) unknown_ = require(*options.unknown_token, "unk_token");
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const Token left_token = require(left, "a merge");
  const Token right_token = require(right, "a merge");
  const Token result = require(std::string(left).append(right), "a merge");
  merges_.set(left_token, right_token, {.rank = next_rank_++, .result = result});
}

std::optional<Token> Bpe::find(std::string_view spelling) const {
  const auto found = vocabulary_.find(spelling);
  if (found == vocabulary_.end()) return std::nullopt;
  return found->second;
}

Token Bpe::require(std::string_view spelling, std::string_view role) const {
  if (const auto token = find(spelling)) return *token;
  throw std::runtime_error(
      fmt::format("{} needs the token '{}', which the vocabulary lacks", role, spelling));
}

void Bpe::append_symbols(std::string_view character, bool& after_unknown, std::vector<Token>& symbols) const {
  const auto found = characters_.find(scanning::read_character(character.data()).code_point);
  if (found != characters_.end()) symbols.push_back(found->second);
  const bool is_unknown = found == characters_.end() && !append_fallback_bytes(character, symbols);
  if (is_unknown && unknown_ && !(fuse_unknown_ && after_unknown)) symbols.push_back(*unknown_);
  after_unknown = is_unknown;
}

bool Bpe::falls_back_on_every_byte() const {
  return std::ranges::all_of(fallback_bytes_, [](const auto& token) { return token.has_value(); });
}

bool Bpe::append_fallback_bytes(std::string_view character, std::vector<Token>& tokens) const {
  const std::size_t size_before = tokens.size();
  for (const char byte : character) {
    const std::optional<Token> token = fallback_bytes_[static_cast<std::uint8_t>(byte)];
    if (!token) {
      tokens.resize(size_before);
      return false;
    }
    tokens.push_back(*token);
  }
  return true;
}

}  // namespace baton::model
