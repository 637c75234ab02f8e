#include "model/speculation/grammar_drafter.hpp"

#include <algorithm>
#include <bit>
#include <string_view>

namespace baton::model {
namespace {

// With more, the answer is in free text, of which a grammar says nothing. Runs of whitespace alone are
// hundreds of tokens.
constexpr std::size_t most_choices = 1024;

constexpr float forced_confidence = 0.9F;
constexpr float repeated_confidence = 0.8F;
constexpr float common_confidence = 0.4F;

// The tokens that the grammar allows, if they are few.
std::vector<Token> narrow_choice(const DraftQuery& query) {
  if (query.sequence->logits_processor.filter() == nullptr) return {};
  std::vector<Token> tokens;
  Token first = 0;
  for (std::uint32_t word : query.changes->allowed->words()) {
    for (; word != 0; word &= word - 1) tokens.push_back(first + std::countr_zero(word));
    if (tokens.size() > most_choices) return {};
    first += 32;
  }
  return tokens;
}

// Within a run of whitespace the grammar allows nearly the same tokens, so the last token counts too.
std::size_t hash_of(std::span<const Token> allowed, const DraftQuery& query) {
  const std::string_view bytes(reinterpret_cast<const char*>(allowed.data()), allowed.size_bytes());
  return std::hash<std::string_view>()(bytes) + query.tokens.back();
}

// Where the bytes are forced, a model mostly takes as many as one token holds. Otherwise the guess is the
// most common token with several bytes, which in a BPE vocabulary is the one with the lowest id.
std::optional<Guess> first_guess(std::vector<Token> allowed, std::span<const std::string> spellings) {
  std::erase_if(allowed, [&](Token token) {
    return token >= std::ssize(spellings) ||
           spellings[token].find_first_not_of(" \t\r\n") == std::string::npos;
  });
  if (allowed.empty()) return std::nullopt;
  const auto size_of = [&](Token token) { return spellings[token].size(); };
  const Token longest = std::ranges::max(allowed, {}, size_of);
  if (std::ranges::all_of(allowed,
                          [&](Token token) { return spellings[longest].starts_with(spellings[token]); }))
    return Guess{longest, forced_confidence};
  const auto merged = std::ranges::find_if(allowed, [&](Token token) { return size_of(token) > 1; });
  return Guess{merged != allowed.end() ? *merged : allowed.front(), common_confidence};
}

}  // namespace

void GrammarDrafter::guess(std::span<DraftQuery> queries) {
  for (DraftQuery& query : queries) {
    const std::vector<Token> allowed = narrow_choice(query);
    if (allowed.empty()) continue;
    const auto& earlier = choices_[query.sequence];
    if (const auto same = earlier.find(hash_of(allowed, query)); same != earlier.end()) {
      query.guess = {same->second, repeated_confidence};
    } else {
      query.guess = first_guess(allowed, query.sequence->logits_processor.filter()->spellings());
    }
  }
}

void GrammarDrafter::learn(const DraftQuery& query, Token sampled) {
  const std::vector<Token> allowed = narrow_choice(query);
  if (!allowed.empty()) choices_[query.sequence][hash_of(allowed, query)] = sampled;
}

}  // namespace baton::model
