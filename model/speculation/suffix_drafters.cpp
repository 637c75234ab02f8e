#include "model/speculation/suffix_drafters.hpp"

#include <algorithm>

namespace baton::model {
namespace {

// The length of a match that is right about half of the time.
constexpr float even_match_in_text = 4;
constexpr float even_match_in_prediction = 1;

constexpr int prompt_tail_tokens = 32;

std::string scope_of(const Sequence& sequence) {
  return sequence.draft_scope.empty() ? "" : sequence.tenant + "/" + sequence.draft_scope;
}

std::optional<Guess> guess_from(std::optional<SuffixMatch> match, float even_length) {
  if (!match) return std::nullopt;
  const auto length = static_cast<float>(match->length);
  return Guess{match->next, length / (length + even_length)};
}

}  // namespace

void SuffixDrafter::guess(std::span<DraftQuery> queries) {
  for (DraftQuery& query : queries) {
    auto& [index, offset] = lookups_[query.sequence];
    index.extend(query.known());
    query.guess = guess_from(index.find(query.known(), query.tokens, offset), even_match_in_text);
  }
}

PredictionDrafter::Lookup::Lookup(const Sequence& sequence)
    : offset(-std::max(sequence.prompt_tokens - prompt_tail_tokens, 0)) {
  text.assign(sequence.tokens.begin() - offset, sequence.tokens.begin() + sequence.prompt_tokens);
  text.insert(text.end(), sequence.prediction.begin(), sequence.prediction.end());
  index.extend(text);
}

void PredictionDrafter::guess(std::span<DraftQuery> queries) {
  for (DraftQuery& query : queries) {
    if (query.sequence->prediction.empty()) continue;
    auto& [text, index, offset] = lookups_.try_emplace(query.sequence, *query.sequence).first->second;
    query.guess = guess_from(index.find(text, query.tokens, offset), even_match_in_prediction);
  }
}

void HistoryDrafter::guess(std::span<DraftQuery> queries) {
  for (DraftQuery& query : queries) {
    const auto found = by_name_.find(scope_of(*query.sequence));
    if (found == by_name_.end()) continue;
    const Scope& scope = *found->second;
    query.guess =
        guess_from(scope.index.find(scope.text, query.tokens, offsets_[query.sequence]), even_match_in_text);
  }
}

void HistoryDrafter::close(const Sequence& sequence) {
  offsets_.erase(&sequence);
  const std::span answer = std::span(sequence.tokens).subspan(sequence.prompt_tokens);
  if (sequence.draft_scope.empty() || answer.size() < 2) return;
  Tenant& tenant = tenants_[sequence.tenant];
  weight_ -= tenant.weight;
  add(tenant, scope_of(sequence), answer.last(std::min(answer.size(), most_scope_tokens / 2 - 1)));
  weight_ += tenant.weight;
  while (weight_ > most_tokens) drop_a_scope();
}

// The tenant that holds the most gives way, so no tenant can push out another's share.
void HistoryDrafter::drop_a_scope() {
  const auto largest =
      std::ranges::max_element(tenants_, {}, [](const auto& entry) { return entry.second.weight; });
  auto& [scopes, weight] = largest->second;
  weight -= scopes.back().weight();
  weight_ -= scopes.back().weight();
  by_name_.erase(scopes.back().name);
  scopes.pop_back();
  if (scopes.empty()) tenants_.erase(largest);
}

void HistoryDrafter::add(Tenant& tenant, const std::string& name, std::span<const Token> answer) {
  std::list<Scope>& scopes = tenant.scopes;
  const auto [entry, is_new] = by_name_.try_emplace(name);
  if (is_new) entry->second = scopes.insert(scopes.end(), {.name = name});
  scopes.splice(scopes.begin(), scopes, entry->second);
  Scope& scope = scopes.front();
  if (!is_new) tenant.weight -= scope.weight();
  if (scope.text.size() + answer.size() >= most_scope_tokens) {
    scope.text.erase(scope.text.begin(), scope.text.end() - most_scope_tokens / 2);
    scope.index = {};
  }
  scope.text.insert(scope.text.end(), answer.begin(), answer.end());
  scope.text.push_back(text_break);
  scope.index.extend(scope.text);
  tenant.weight += scope.weight();
}

void HistoryDrafter::forget() {
  tenants_.clear();
  by_name_.clear();
  weight_ = 0;
}

}  // namespace baton::model
