#include "model/text/tokenizer/bpe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

std::uint64_t pair_key(Token left, Token right) {
  return (static_cast<std::uint64_t>(left) << 32U) | static_cast<std::uint32_t>(right);
}

}  // namespace

// Merges one word. Its symbols are a linked list, and a heap holds the pairs that could merge.
class Bpe::Merger {
 public:
  Merger(const Bpe& bpe, const std::vector<Token>& characters) : bpe_(bpe) {
    symbols_.reserve(characters.size());
    heap_.reserve(characters.size());
    for (std::size_t index = 0; index < characters.size(); ++index) {
      symbols_.push_back({.token = characters[index],
                          .previous = index == 0 ? none : index - 1,
                          .next = index + 1 == characters.size() ? none : index + 1});
    }
    for (std::size_t index = 0; index < symbols_.size(); ++index) offer(index);
  }

  void merge_into(std::vector<Token>& tokens) {
    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end(), std::greater<>());
      const auto [rank, index] = heap_.back();
      heap_.pop_back();
      // An entry is stale if either symbol of its pair has merged since.
      const Merge* merge = symbols_[index].merge;
      if (merge != nullptr && merge->rank == rank) absorb_next(index);
    }
    for (std::size_t index = 0; index < symbols_.size(); index = symbols_[index].next) {
      tokens.push_back(symbols_[index].token);
    }
  }

 private:
  static constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

  struct Symbol {
    Token token;
    std::size_t previous;
    std::size_t next;
    const Merge* merge = nullptr;  // With the next symbol.
  };

  void offer(std::size_t index) {
    Symbol& symbol = symbols_[index];
    symbol.merge = nullptr;
    if (symbol.next == none) return;
    const auto found = bpe_.merges_.find(pair_key(symbol.token, symbols_[symbol.next].token));
    if (found == bpe_.merges_.end()) return;
    symbol.merge = &found->second;
    heap_.emplace_back(symbol.merge->rank, index);
    std::push_heap(heap_.begin(), heap_.end(), std::greater<>());
  }

  void absorb_next(std::size_t index) {
    Symbol& symbol = symbols_[index];
    Symbol& absorbed = symbols_[symbol.next];
    absorbed.merge = nullptr;
    symbol.token = symbol.merge->result;
    symbol.next = absorbed.next;
    if (symbol.next != none) symbols_[symbol.next].previous = index;
    if (symbol.previous != none) offer(symbol.previous);
    offer(index);
  }

  const Bpe& bpe_;
  std::vector<Symbol> symbols_;
  std::vector<std::pair<std::uint32_t, std::size_t>> heap_;  // Rank and symbol: lowest rank, then leftmost.
};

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
  merges_.reserve(vocabulary_.size());
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const Token left_token = require(left, "a merge");
  const Token right_token = require(right, "a merge");
  const Token result = require(std::string(left).append(right), "a merge");
  merges_[pair_key(left_token, right_token)] = {.rank = next_rank_++, .result = result};
}

void Bpe::encode(std::string_view word, std::vector<Token>& tokens) const {
  if (const auto whole = ignore_merges_ ? find(word) : std::nullopt) {
    tokens.push_back(*whole);
    return;
  }
  Merger(*this, character_tokens(word)).merge_into(tokens);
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

std::vector<Token> Bpe::character_tokens(std::string_view word) const {
  std::vector<Token> tokens;
  tokens.reserve(word.size());
  bool after_unknown = false;
  for_each_character(word, [&](std::string_view character) {
    const auto found = characters_.find(first_code_point(character));
    if (found != characters_.end()) tokens.push_back(found->second);
    const bool is_unknown = found == characters_.end() && !append_fallback_bytes(character, tokens);
    if (is_unknown && unknown_ && !(fuse_unknown_ && after_unknown)) tokens.push_back(*unknown_);
    after_unknown = is_unknown;
  });
  return tokens;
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
