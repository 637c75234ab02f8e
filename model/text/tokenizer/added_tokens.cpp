#include "model/text/tokenizer/added_tokens.hpp"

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
  std::size_t node = 0;
  for (const char byte : token.content) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  trie_[node].token = std::move(token);
}

const AddedToken* AddedTokenMatcher::longest_at_start(std::string_view text) const {
  const AddedToken* longest = nullptr;
  const Node* node = trie_.data();
  for (const char byte : text) {
    const auto child = node->children.find(byte);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->token) longest = &*node->token;
  }
  return longest;
}

std::vector<AddedTokenMatcher::Segment> AddedTokenMatcher::split(std::string_view text) const {
  std::vector<Segment> segments;
  std::size_t plain_start = 0;
  std::size_t position = 0;
  while (position < text.size()) {
    const AddedToken* token = longest_at_start(text.substr(position));
    if (token == nullptr) {
      ++position;
      continue;
    }
    const std::size_t start = std::exchange(position, position + token->content.size());
    if (token->single_word && touches_word(text.substr(0, start), text.substr(position))) continue;

    const std::string_view plain = text.substr(plain_start, start - plain_start);
    segments.push_back({token->lstrip ? trim_end(plain, is_white_space) : plain, token->id});
    if (token->rstrip) position = text.size() - trim_start(text.substr(position), is_white_space).size();
    plain_start = position;
  }
  segments.push_back({text.substr(plain_start), std::nullopt});
  return segments;
}

}  // namespace baton::model
