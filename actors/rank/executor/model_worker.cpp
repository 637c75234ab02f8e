#include "actors/rank/executor/model_worker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "actors/rank/executor/allows_drafts.hpp"

namespace baton::actors {
namespace {

// To the cost model, a draft is one more decode token.
void count_row(const msg::Row& row, int drafts, msg::StepDone& done) {
  const std::int64_t tokens = row.tokens() + drafts;
  const std::int64_t positions = tokens * row.first_position() + tokens * (tokens - 1) / 2;
  if (row.is_prompt()) {
    done.set_prompt_tokens(done.prompt_tokens() + row.tokens());
    done.set_prompt_positions(done.prompt_positions() + positions);
  } else {
    done.set_decode_tokens(done.decode_tokens() + row.tokens() + drafts);
    done.set_decode_positions(done.decode_positions() + positions);
  }
}

void report_drafts(const model::DraftStep& drafting, msg::StepDone& done) {
  for (std::size_t source = 0; source < drafting.counts.size(); ++source) {
    if (drafting.counts[source].drafted == 0) continue;
    msg::DraftCount& count = *done.add_drafts();
    count.set_source(model::draft_source_names[source]);
    count.set_drafted(drafting.counts[source].drafted);
    count.set_accepted(drafting.counts[source].accepted);
  }
  if (!drafting.had_backlog) done.set_draft_passes(drafting.passes);
  done.set_draft_profit(static_cast<float>(drafting.profit));
}

}  // namespace

void ModelWorker::on(const msg::OpenSequence& open) {
  Options options = unpack_options(open.job().options());
  const model::LogitsOptions logits_options =
      std::exchange(options.logits_options, {});  // Not kept, since a grammar is large.
  model::LogitsProcessor logits_processor(
      logits_options,
      logits_options.grammar.empty() ? nullptr
                                     : backend_.follow_grammar(logits_options.grammar, options.end_tokens),
      options.end_tokens, options.prompt_tokens, backend_.vocab_size());
  model::Sequence sequence{
      .tokens = unpack_tokens(open.job().tokens()),
      .prompt_tokens = options.prompt_tokens,
      .most_tokens = open.job().tokens().count() + open.job().max_new_tokens(),
      .pages = {open.pages().begin(), open.pages().end()},
      .state = {open.state_pages().begin(), open.state_pages().end()},
      .sampling = options.sampling,
      .seed = open.job().seed(),
      .end_tokens = options.end_tokens,
      .logits_processor = std::move(logits_processor),
      .prediction = model::within_vocabulary(std::move(options.prediction), backend_.vocab_size()),
      .draft_scope = options.draft_scope,
      .tenant = open.job().tenant().name()};
  const model::CacheLayout& layout = backend_.layout();
  KeyChain keys({options.page_secret, layout.page_tokens, layout.depends_on_next_token}, options.root_key,
                open.job().keys());
  sequences_[open.job().attempt()] = std::make_shared<ModelSequence>(
      ModelSequence{std::move(sequence), std::move(options), std::move(keys)});
}

void ModelWorker::on(const msg::StartDecode& start) {
  ModelSequence& sequence = *sequences_.at(start.attempt());
  sequence.tokens.push_back(unpack_tokens(start.token()).at(0));
  sequence.keys.extend(sequence.tokens);
}

void ModelWorker::on(const msg::RunStep& planned) {
  assert(can_start(planned));
  if (running_.empty()) oldest_began_ = backend_.now();
  if (planned.forgets_answers()) after_running_steps([this] { drafters_.forget_answers(); });
  Step& step = running_.emplace_back();
  for (const msg::Row& row : planned.rows()) {
    const std::shared_ptr<ModelSequence>& sequence = sequences_.at(row.attempt());
    sequence->pages.insert(sequence->pages.end(), row.new_pages().begin(), row.new_pages().end());
    if (row.samples()) {
      assert(row.first_position() + row.tokens() == std::ssize(sequence->tokens));
      sequence->begin_step();
      step.samples.push_back({static_cast<int>(step.rows.size()), sequence, sequence->tokens.size()});
    }
    step.rows.push_back(row.attempt());
  }
  if (planned.has_draft_prices()) add_drafts(planned, step);

  std::vector<model::Row> rows;
  for (const msg::Row& each : planned.rows()) {
    const std::shared_ptr<ModelSequence>& sequence = sequences_.at(each.attempt());
    const model::Row& row = rows.emplace_back(row_for(*sequence, each));
    count_row(each, row.drafts, step.done);
    if (!row.scoring.tokens.empty()) step.scores.push_back({sequence, row.scoring.tokens.size()});
  }
  backend_.start(rows);

  int samples = 0;
  for (PendingRow& pending : step.samples) {
    pending.drafts = pending.sequence->drafts();
    pending.is_dead_end = pending.sequence->is_at_dead_end;
    samples += 1 + pending.drafts;
    pending.sequence->tokens.push_back(model::pending_token(samples - 1));
  }
  report_finished_steps();
}

// Only a step of decode rows has prices, so each row is in `step.samples`.
void ModelWorker::add_drafts(const msg::RunStep& planned, Step& step) {
  const msg::DraftPrices& prices = planned.draft_prices();
  step.drafting = {.prices = {prices.token(), prices.pass(), prices.most_tokens()},
                   .rows = planned.rows_size(),
                   .may_draft = allows_drafts(planned)};
  if (!step.drafting->may_draft) return;
  std::vector<model::DraftRow> rows;
  for (const PendingRow& pending : step.samples) {
    if (pending.sequence->sampled_in != steps_finished_) pending.sequence->last_sample = -1;
    rows.push_back({pending.sequence.get(), planned.rows(pending.row).max_drafts()});
  }
  const Time began = backend_.now();
  model::choose_drafts(drafters_, rows, *step.drafting);
  if (step.drafting->passes > 0) step.done.set_drafting((backend_.now() - began).count());
}

bool ModelWorker::can_start(const msg::RunStep& step) const {
  if (!backend_.can_queue_step() || (allows_drafts(step) && !running_.empty())) return false;
  return std::ranges::none_of(step.rows(), [this](const msg::Row& planned) {
    const ModelSequence& sequence = *sequences_.at(planned.attempt());
    return sequence.logits_processor.reads_tokens() && sequence.tokens.back() < 0;
  });
}

void ModelWorker::report_finished_steps() {
  while (const auto results = backend_.try_finish()) {
    Step step = std::move(running_.front());
    running_.pop_front();
    steps_finished_ += 1;
    finish(step, *results);
    const Time began = std::exchange(oldest_began_, backend_.now());
    step.done.set_duration((oldest_began_ - began).count());
    step.done.set_waited(backend_.take_waiting_time().count());
    outbox_.send(executor(outbox_.process()), std::move(step.done));
    for (const std::function<void()>& action : step.afterwards) action();
  }
}

void ModelWorker::finish(Step& step, std::span<const model::SampledToken> results) {
  std::span scored = results;
  for (const PendingRow& pending : step.samples) scored = scored.subspan(1 + pending.drafts);
  const bool has_drafts = results.size() - scored.size() > step.samples.size();
  for (const auto& [sequence, count] : step.scores) {
    sequence->scores.insert(sequence->scores.end(), scored.begin(), scored.begin() + count);
    scored = scored.subspan(count);
  }

  std::vector<int> kept;
  std::vector<const model::Sequence*> sequences;
  int first_sample = 0;
  for (const PendingRow& pending : step.samples) {
    kept.push_back(accept(step, pending, results.subspan(first_sample, 1 + pending.drafts)));
    pending.sequence->last_sample = kept.back() > 0 ? first_sample + kept.back() - 1 : -1;
    pending.sequence->sampled_in = steps_finished_;
    sequences.push_back(pending.sequence.get());
    first_sample += 1 + pending.drafts;
  }
  for (const int row : backend_.overflowed_rows()) {
    if (!has_drafts || kept[row] > 0) *step.done.add_overflowed() = step.rows[row];
  }
  if (has_drafts) backend_.keep(kept);

  if (!step.drafting) return;
  if (step.drafting->may_draft) {
    step.done.mutable_row_tokens()->Assign(kept.begin(), kept.end());
  } else {
    step.drafting->profit += model::missed_profit_of_model(drafters_, sequences, *step.drafting);
  }
  report_drafts(*step.drafting, step.done);
}

// Adds the row's tokens that stand to the step's report, and returns how many they are.
int ModelWorker::accept(Step& step, const PendingRow& pending, std::span<const model::SampledToken> sampled) {
  ModelSequence& sequence = *pending.sequence;
  if (pending.drafts > 0 && std::ranges::count(backend_.overflowed_rows(), pending.row) > 0) {
    model::reject_drafts(drafters_, sequence, pending.position);
    return 0;
  }
  const int count = step.drafting
                        ? model::accept_drafts(drafters_, sequence, pending.position, sampled, *step.drafting)
                        : 1;
  if (!step.drafting) sequence.tokens[pending.position] = sampled.front().token;
  for (int index = 0; index < count; ++index) {
    msg::Token& token = *step.done.add_tokens() =
        finish_sample(sequence, pending.position + index, sampled[index]);
    *token.mutable_attempt() = step.rows[pending.row];
    token.set_is_accepted_draft(index + 1 < count);
    if (index + 1 == count) token.set_rejected_drafts(pending.drafts - index);
    if (index == pending.drafts && pending.is_dead_end) mark_dead_end(token);
  }
  return count;
}

msg::Token ModelWorker::finish_sample(ModelSequence& sequence, std::size_t position,
                                      const model::SampledToken& sampled) {
  msg::Token token = pack_sampled(sampled, sequence.options);
  token.set_page_key(sequence.keys.extend(std::span(sequence.tokens).first(position + 1)));
  if (const std::string& key = sequence.options.fingerprint_key; !key.empty()) {
    token.set_fingerprint(
        short_sha256(fmt::format("{}{} {} {}", key, position, sampled.token, token.logprobs().opaque())));
  }
  if (sequence.options.score_from && std::cmp_equal(position, sequence.options.prompt_tokens)) {
    pack_prompt_scores(std::exchange(sequence.scores, {}), token);
  }
  return token;
}

void ModelWorker::on(const msg::CloseSequence& close) {
  after_running_steps(
      [this, sequence = sequences_.extract(close.attempt()).mapped()] { drafters_.close(*sequence); });
}

void ModelWorker::after_running_steps(std::function<void()> action) {
  running_.empty() ? action() : running_.back().afterwards.push_back(std::move(action));
}

model::Row ModelWorker::row_for(const ModelSequence& sequence, const msg::Row& planned) {
  const int end = planned.first_position() + planned.tokens();
  assert(planned.samples() || end < std::ssize(sequence.tokens));
  model::Row row{.tokens = std::span(sequence.tokens).subspan(planned.first_position()),
                 .first_position = planned.first_position(),
                 .pages = sequence.pages,
                 .seed = sequence.seed,
                 .state = sequence.state,
                 .restore_from = std::span(planned.restore_from().data(), planned.restore_from_size()),
                 .save_to = std::span(planned.save_to().data(), planned.save_to_size()),
                 .scoring = scoring_for(sequence, planned)};
  if (planned.samples()) {
    row.sampling = &sequence.sampling;
    row.changes = sequence.changes.front();
    row.drafts = sequence.drafts();
    row.draft_changes = std::span(sequence.changes).subspan(1);
  } else {
    row.tokens = row.tokens.first(planned.tokens());
    row.next_token = sequence.tokens[end];
  }
  return row;
}

// A sequence that is longer than its prompt has had its first token, and the prompt's logprobs went with it.
model::Scoring ModelWorker::scoring_for(const ModelSequence& sequence, const msg::Row& planned) {
  const Options& options = sequence.options;
  if (!options.score_from || std::ssize(sequence.tokens) > options.prompt_tokens) return {};
  const int first = std::max(*options.score_from, planned.first_position() + 1);
  const int end = std::min(options.prompt_tokens, planned.first_position() + planned.tokens() + 1);
  if (first >= end) return {};
  return {.tokens = std::span(sequence.tokens).subspan(first, end - first),
          .first_position = first,
          .top_tokens = options.sampling.top_logprobs.value_or(0)};
}

}  // namespace baton::actors
