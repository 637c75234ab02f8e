#include "model/text/tokenizer/added_tokens.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "model/text/tokenizer/regex.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

// Unicode's definition of \w.
bool is_word_character(std::string_view character) {
  static const Regex word_character(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D}])");
  return word_character.is_found_in(character);
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before))) ||
         (!after.empty() && is_word_character(first_character(after)));
}

}  // namespace

void AddedTokenMatcher::add(AddedToken token) {
  if (token.content.empty()) return;
  const char first = token.content.front();
  if (!std::exchange(starts_token_[static_cast<std::uint8_t>(first)], true)) first_bytes_ += first;
  std::size_t node = 0;
  for (const char byte : token.content) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  trie_[node].token = std::move(token);
}

std::size_t AddedTokenMatcher::next_candidate(std::string_view text, std::size_t position, Pace& pace) const {
  if (first_bytes_.empty()) return text.size();
  // Often every token starts with '<', and a search for one byte is the fastest.
  if (first_bytes_.size() == 1) return pace.find(text, first_bytes_, position);
  const auto starts_token = [&](char byte) { return starts_token_[static_cast<std::uint8_t>(byte)]; };
  for (; position < text.size(); position += Pace::block) {
    const std::string_view block = text.substr(position, Pace::block);
    const auto skipped =
        static_cast<std::size_t>(std::find_if(block.begin(), block.end(), starts_token) - block.begin());
    pace.spend(skipped);
    if (skipped < block.size()) return position + skipped;
  }
  return text.size();
}

const AddedToken* AddedTokenMatcher::longest_at_start(std::string_view text, Pace& pace) const {
  const AddedToken* longest = nullptr;
  const Node* node = trie_.data();
  for (const char byte : text) {
    pace.spend(1);
    const auto child = node->children.find(byte);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->token) longest = &*node->token;
  }
  return longest;
}

void AddedTokenMatcher::split(std::string_view text, Pace& pace, const VisitSegment& visit) const {
  const auto is_stripped = [&](char32_t code_point) {
    pace.spend(1);
    return is_white_space(code_point);
  };
  std::size_t plain_start = 0;
  std::size_t position = 0;
  while ((position = next_candidate(text, position, pace)) < text.size()) {
    const AddedToken* token = longest_at_start(text.substr(position), pace);
    if (token == nullptr) {
      ++position;
      continue;
    }
    const std::size_t start = std::exchange(position, position + token->content.size());
    if (token->single_word && touches_word(text.substr(0, start), text.substr(position))) continue;

    const std::string_view plain = text.substr(plain_start, start - plain_start);
    visit(token->lstrip ? trim_end(plain, is_stripped) : plain, token->id);
    if (token->rstrip) position = text.size() - trim_start(text.substr(position), is_stripped).size();
    plain_start = position;
  }
  visit(text.substr(plain_start), std::nullopt);
}

}  // namespace baton::model
