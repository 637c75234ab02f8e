#include "actors/gateway/api/answer.hpp"

#include <algorithm>
#include <utility>

#include "actors/gateway/http/json_text.hpp"

namespace baton::http {
namespace {

using model::Detokenizer;

Detokenizer detokenizer_for(const TextRules& rules, const model::Tokenizer& tokenizer) {
  return Detokenizer(
      tokenizer, rules.continues_prompt ? Detokenizer::Start::continuation : Detokenizer::Start::new_text,
      rules.keeps_special_tokens ? Detokenizer::Specials::kept : Detokenizer::Specials::skipped);
}

}  // namespace

Answer::Answer(const Question& question, int sample, const model::Tokenizer& tokenizer)
    : question_(question), sample_(sample), detokenizer_(detokenizer_for(question.options->text, tokenizer)) {
  if (question.report_from) echo_.emplace(question, tokenizer);
}

void Answer::add(model::SampledToken sampled) {
  const Options& options = *question_.options;
  if (!std::exchange(has_begun_, true)) matcher_.emplace(options.text.stop);
  if (question_.max_new_tokens == 0) return;  // The cluster draws one all the same.

  const bool ends = std::ranges::binary_search(options.generation.end_tokens, sampled.token);
  if (ends) matched_ = std::to_string(sampled.token);
  const std::string decoded = ends && !options.text.keeps_stop ? "" : detokenizer_.push(sampled.token);
  const bool may_stop = tokens_added_++ >= options.generation.steering.min_tokens;
  backlog_.push_back({.sampled = std::move(sampled),
                      .text = may_stop ? look_for_stop(decoded) : decoded,
                      .characters = count_characters(decoded)});
  if (finished_) matcher_.reset();
}

std::string Answer::look_for_stop(const std::string& decoded) {
  std::string text = matcher_->push(decoded);
  if (!matcher_->matched()) return text;
  finished_ = Finish::stop;
  matched_ = json_string(matcher_->match());
  return question_.options->text.keeps_stop ? text + matcher_->match() : text;
}

void Answer::finish(Finish how) {
  finished_ = question_.max_new_tokens == 0 && how == Finish::stop ? Finish::length : how;
  if (!matcher_) return;
  tail_ = look_for_stop(detokenizer_.finish());
  tail_ += matcher_->finish();
  matcher_.reset();
}

bool Answer::has_last_token() const {
  return matched_ != "null" || tokens_added_ == question_.max_new_tokens;
}

bool Answer::has_piece() const {
  return !backlog_.empty() || (has_begun_ && echo_ && echo_->has_piece());
}

Piece Answer::take_piece() {
  if (echo_ && echo_->has_piece()) return echo_->take_piece();
  Piece piece = std::move(backlog_.front());
  backlog_.pop_front();
  return piece;
}

}  // namespace baton::http
