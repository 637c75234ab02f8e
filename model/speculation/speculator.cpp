#include "model/speculation/speculator.hpp"

#include <algorithm>
#include <cmath>

namespace baton::model {
namespace {

// For the estimate of what a step without drafts has missed.
constexpr int usual_drafts = 4;

// Of up to `most` drafts that are each right with this chance: how many count for each time that the first
// does.
double expected_run(double chance, int most) {
  double run = 1;
  for (int draft = 1; draft < most; ++draft) run = 1 + chance * run;
  return run;
}

bool has_allowed_guess(const DraftQuery& query) {
  if (!query.guess) return false;
  return query.changes == nullptr || !query.changes->allowed ||
         query.changes->allowed->has(query.guess->token);
}

}  // namespace

void Speculator::draft(std::span<const DraftRow> rows, DraftStep& step) {
  std::vector<Chain> all;
  for (const DraftRow& row : rows) all.push_back({row, &records_[row.sequence]});
  std::vector<Chain*> chains;
  for (Chain& chain : all) chains.push_back(&chain);
  Totals totals{.tokens = static_cast<double>(step.rows), .capacity = step.prices.most_tokens};
  while (totals.capacity > 0) {
    std::erase_if(chains, [](const Chain* chain) {
      const Sequence& sequence = *chain->row.sequence;
      return !chain->record->may_draft || sequence.is_at_dead_end ||
             sequence.drafts() == chain->row.max_drafts;
    });
    if (chains.empty()) return;
    for (Drafter* drafter : free_drafters_) ask(*drafter, chains);
    if (model_ != nullptr) ask_model(chains, totals, step);
    extend(chains, totals, step);
  }
}

std::vector<DraftQuery> Speculator::ask(Drafter& drafter, std::span<Chain* const> chains) {
  std::vector<DraftQuery> queries;
  for (const Chain* chain : chains) {
    const Sequence& sequence = *chain->row.sequence;
    queries.push_back({&sequence, sequence.tokens, sequence.drafts(), sequence.changes.back()});
  }
  drafter.guess(queries);
  for (std::size_t index = 0; index < chains.size(); ++index) {
    if (!has_allowed_guess(queries[index])) continue;
    const auto [token, confidence] = *queries[index].guess;
    const double chance = chains[index]->record->of(drafter).chance(confidence);
    if (chance > chains[index]->next.chance) chains[index]->next = {token, drafter.source(), chance};
  }
  return queries;
}

// The model is asked where it should beat the free drafters, if together that pays for its pass.
void Speculator::ask_model(std::span<Chain* const> chains, Totals& totals, DraftStep& step) {
  const int depth = chains.front()->row.sequence->drafts();
  std::vector<Chain*> asked;
  double gain = 0;
  for (Chain* chain : chains) {
    const bool was_asked = std::ssize(chain->record->model_guesses) == depth;
    if (!was_asked || !model_->can_guess(*chain->row.sequence, depth)) continue;
    const auto gain_at = [&](double chance) {
      return std::max(chain->chance * chance - totals.worth_of(step.prices.token), 0.0);
    };
    const double usual = chain->record->of(*model_).usual_chance();
    if (gain_at(usual) <= gain_at(chain->next.chance) && depth % model_->drafts_per_pass() == 0) continue;
    asked.push_back(chain);
    gain += (gain_at(usual) - gain_at(chain->next.chance)) * expected_run(usual, model_->drafts_per_pass());
  }
  if (asked.empty()) return;
  if (depth % model_->drafts_per_pass() == 0) {
    if (gain <= totals.worth_of(step.prices.pass)) return;
    totals.time += step.prices.pass;
    step.profit -= step.prices.pass;
    step.passes += 1;
  }
  const std::vector<DraftQuery> queries = ask(*model_, asked);
  step.had_backlog = step.had_backlog || model_->had_backlog();
  for (std::size_t index = 0; index < asked.size(); ++index)
    asked[index]->record->model_guesses.push_back(queries[index].guess);
}

// Gives each chain its next draft, the likeliest first, and drops the chains whose draft does not pay. An end
// token is no draft, since nothing is sampled after it.
void Speculator::extend(std::vector<Chain*>& chains, Totals& totals, DraftStep& step) {
  for (Chain* chain : chains) chain->chance *= chain->next.chance;
  std::vector<Chain*> likeliest_first = chains;
  std::ranges::stable_sort(likeliest_first, std::greater(), &Chain::chance);
  for (Chain* chain : likeliest_first) {
    const Choice next = std::exchange(chain->next, {});
    Sequence& sequence = *chain->row.sequence;
    if (totals.capacity == 0 || chain->chance <= totals.worth_of(step.prices.token) ||
        sequence.is_end(next.token)) {
      chain->chance = 0;
      continue;
    }
    sequence.add_draft(next.token);
    // To take back a token that the grammar could not follow, it has to go over the whole answer again.
    if (sequence.is_at_dead_end) chain->record->may_draft = false;
    chain->record->sources.push_back(next.source);
    totals = {totals.tokens + chain->chance, totals.time + step.prices.token, totals.capacity - 1};
    step.counts[static_cast<int>(next.source)].drafted += 1;
    step.profit -= step.prices.token;
  }
  std::erase_if(chains, [](const Chain* chain) { return chain->chance == 0; });
}

int Speculator::accept(Sequence& sequence, std::size_t position, std::span<const SampledToken> sampled,
                       DraftStep& step) {
  Record& record = records_[&sequence];
  int accepted = 0;
  for (;; ++accepted) {
    const Token token = sampled[accepted].token;
    const std::span before = std::span(sequence.tokens).first(position + accepted);
    const bool has_grammar = sequence.logits_processor.filter() != nullptr;
    const Choice best =
        learn({&sequence, before, 0, has_grammar ? sequence.changes[accepted] : nullptr}, token, record);
    if (!step.may_draft && record.may_draft && best.chance > step.prices.token * step.rows)
      step.profit += expected_run(best.chance, usual_drafts) *
                     ((best.token == token ? 1.0 / step.rows : 0) - step.prices.token);
    if (accepted < std::ssize(record.model_guesses) && record.model_guesses[accepted]) {
      record.of(*model_).note(record.model_guesses[accepted]->confidence,
                              record.model_guesses[accepted]->token == token);
    } else if (model_ != nullptr) {
      record.of(*model_).fade();
    }
    if (accepted + 1 == std::ssize(sampled) || sequence.tokens[position + accepted] != token) break;
    step.counts[static_cast<int>(record.sources[accepted])].accepted += 1;
    step.profit += 1.0 / step.rows;
  }
  record.sources.clear();
  record.model_guesses.clear();
  if (accepted + 1 < std::ssize(sampled)) {
    take_back(sequence, position + accepted);
    sequence.tokens.emplace_back();
  }
  sequence.tokens[position + accepted] = sampled[accepted].token;
  return accepted + 1;
}

void Speculator::reject(Sequence& sequence, std::size_t position) {
  records_[&sequence] = {.may_draft = false};
  take_back(sequence, position);
}

void Speculator::take_back(Sequence& sequence, std::size_t length) {
  sequence.logits_processor.rewind(sequence.tokens, length);
  sequence.tokens.resize(length);
}

// The free drafters are measured on every token, whether it had a draft or not. Returns their best guess.
Speculator::Choice Speculator::learn(DraftQuery query, Token sampled, Record& record) {
  Choice best;
  for (Drafter* drafter : free_drafters_) {
    query.guess.reset();
    drafter->guess({&query, 1});
    drafter->learn(query, sampled);
    if (!has_allowed_guess(query)) continue;
    const auto [token, confidence] = *query.guess;
    const double chance = record.of(*drafter).chance(confidence);
    if (chance > best.chance) best = {token, drafter->source(), chance};
    record.of(*drafter).note(confidence, token == sampled);
  }
  return best;
}

void Speculator::estimate_model(std::span<const Sequence* const> sequences, DraftStep& step) {
  if (model_ == nullptr) return;
  double profit = -step.prices.pass;
  for (const Sequence* sequence : sequences) {
    Record& record = records_[sequence];
    if (!record.may_draft || !model_->can_guess(*sequence, 0)) continue;
    const double usual = record.of(*model_).usual_chance();
    profit +=
        std::max(usual / step.rows - step.prices.token, 0.0) * expected_run(usual, model_->drafts_per_pass());
  }
  step.profit += std::max(profit, 0.0);
}

// A group that never drafts, such as a prefill group, keeps no answers.
void Speculator::close(const Sequence& sequence) {
  if (records_.erase(&sequence) == 0) return;
  for (Drafter* drafter : free_drafters_) drafter->close(sequence);
  if (model_ != nullptr) model_->close(sequence);
}

}  // namespace baton::model
