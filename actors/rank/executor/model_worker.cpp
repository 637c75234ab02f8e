#include "actors/rank/executor/model_worker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <utility>

namespace baton::actors {
namespace {

void count_row(const msg::Row& row, msg::StepDone& done) {
  const std::int64_t tokens = row.tokens();
  const std::int64_t positions = tokens * row.first_position() + tokens * (tokens - 1) / 2;
  if (row.is_prompt()) {
    done.set_prompt_tokens(done.prompt_tokens() + row.tokens());
    done.set_prompt_positions(done.prompt_positions() + positions);
  } else {
    done.set_decode_tokens(done.decode_tokens() + row.tokens());
    done.set_decode_positions(done.decode_positions() + positions);
  }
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
  sequences_[open.job().attempt()] = std::make_shared<ModelSequence>(ModelSequence{
      .tokens = unpack_tokens(open.job().tokens()),
      .pages = {open.pages().begin(), open.pages().end()},
      .state = {open.state_pages().begin(), open.state_pages().end()},
      .options = options,
      .seed = open.job().seed(),
      .keys = {{options.page_secret, backend_.page_tokens()}, options.root_key, open.job().keys()},
      .logits_processor = std::move(logits_processor)});
}

void ModelWorker::on(const msg::StartDecode& start) {
  ModelSequence& sequence = *sequences_.at(start.attempt());
  sequence.tokens.push_back(unpack_tokens(start.token()).at(0));
  sequence.keys.extend(sequence.tokens);
}

void ModelWorker::on(const msg::RunStep& step) {
  assert(can_start(step));
  if (running_.empty()) oldest_began_ = backend_.now();
  std::vector<model::Row> rows;
  for (const msg::Row& planned : step.rows()) rows.push_back(row_for(planned));
  backend_.start(rows);

  auto& [done, samples, scores, attempts] = running_.emplace_back();
  for (int index = 0; index < step.rows_size(); ++index) {
    const msg::Row& planned = step.rows(index);
    attempts.push_back(planned.attempt());
    count_row(planned, done);
    const std::shared_ptr<ModelSequence>& sequence = sequences_.at(planned.attempt());
    if (!rows[index].scoring.tokens.empty()) scores.push_back({sequence, rows[index].scoring.tokens.size()});
    if (!planned.samples()) continue;
    sequence->tokens.push_back(model::pending_token(static_cast<int>(samples.size())));
    samples.push_back({planned.attempt(), sequence, sequence->tokens.size() - 1,
                       sequence->logits_processor.is_at_dead_end()});
  }
  report_finished_steps();
}

bool ModelWorker::can_start(const msg::RunStep& step) const {
  return backend_.can_queue_step() && std::ranges::none_of(step.rows(), [this](const msg::Row& planned) {
           const ModelSequence& sequence = *sequences_.at(planned.attempt());
           return sequence.logits_processor.reads_tokens() && sequence.tokens.back() < 0;
         });
}

void ModelWorker::report_finished_steps() {
  while (const auto results = backend_.try_finish()) {
    Step& step = running_.front();
    std::span scored = std::span(*results).subspan(step.samples.size());
    for (const auto& [sequence, count] : step.scores) {
      sequence->scores.insert(sequence->scores.end(), scored.begin(), scored.begin() + count);
      scored = scored.subspan(count);
    }
    msg::StepDone done = std::move(step.done);
    for (const PendingSample& pending : step.samples) {
      const model::SampledToken& sampled = results->at(done.tokens_size());
      *done.add_tokens() = finish_sample(pending, sampled);
    }
    for (const int row : backend_.overflowed_rows()) *done.add_overflowed() = step.rows[row];
    running_.pop_front();
    const Time began = std::exchange(oldest_began_, backend_.now());
    done.set_duration((oldest_began_ - began).count());
    done.set_waited(backend_.take_waiting_time().count());
    outbox_.send(executor(outbox_.process()), std::move(done));
  }
}

msg::Token ModelWorker::finish_sample(const PendingSample& pending, const model::SampledToken& sampled) {
  ModelSequence& sequence = *pending.sequence;
  sequence.tokens[pending.position] = sampled.token;
  msg::Token token = pack_sampled(sampled, sequence.options);
  *token.mutable_attempt() = pending.attempt;
  token.set_page_key(sequence.keys.extend(std::span(sequence.tokens).first(pending.position + 1)));
  if (const std::string& key = sequence.options.fingerprint_key; !key.empty()) {
    token.set_fingerprint(short_sha256(
        fmt::format("{}{} {} {}", key, pending.position, sampled.token, token.logprobs().opaque())));
  }
  if (sequence.options.score_from && std::cmp_equal(pending.position, sequence.options.prompt_tokens)) {
    pack_prompt_scores(std::exchange(sequence.scores, {}), token);
  }
  if (pending.is_dead_end) mark_dead_end(token);
  return token;
}

void ModelWorker::on(const msg::CloseSequence& close) {
  sequences_.erase(close.attempt());
}

model::Row ModelWorker::row_for(const msg::Row& planned) {
  ModelSequence& sequence = *sequences_.at(planned.attempt());
  assert(planned.first_position() + planned.tokens() <= std::ssize(sequence.tokens));
  sequence.pages.insert(sequence.pages.end(), planned.new_pages().begin(), planned.new_pages().end());
  const std::span so_far = std::span(sequence.tokens).first(planned.first_position() + planned.tokens());
  return {.tokens = so_far.subspan(planned.first_position()),
          .first_position = planned.first_position(),
          .pages = sequence.pages,
          .sampling = planned.samples() ? &sequence.options.sampling : nullptr,
          .seed = sequence.seed,
          .state = sequence.state,
          .restore_from = std::span(planned.restore_from().data(), planned.restore_from_size()),
          .save_to = std::span(planned.save_to().data(), planned.save_to_size()),
          .changes = planned.samples() ? sequence.logits_processor.changes_after(so_far) : nullptr,
          .scoring = scoring_for(sequence, planned)};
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
