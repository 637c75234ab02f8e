#include "actors/front/gateway/api/answer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "actors/front/gateway/http/json_text.hpp"

namespace baton::http {
namespace {

using model::Detokenizer;

Detokenizer detokenizer_for(const TextRules& rules, const model::Tokenizer& tokenizer) {
  return Detokenizer(
      tokenizer, rules.continues_prompt ? Detokenizer::Start::continuation : Detokenizer::Start::new_text,
      rules.keeps_special_tokens ? Detokenizer::Specials::kept : Detokenizer::Specials::skipped,
      rules.markers);
}

void add_to(Piece& piece, model::ReplyDelta delta) {
  piece.text += delta.content;
  piece.reasoning += delta.reasoning;
  std::ranges::move(delta.calls, std::back_inserter(piece.calls));
}

}  // namespace

Answer::Answer(const Question& question, const model::Expectation& expectation,
               const model::Tokenizer& tokenizer, int sample)
    : question_(question),
      expectation_(expectation),
      sample_(sample),
      detokenizer_(detokenizer_for(question.options->text, tokenizer)) {
  if (question.report_from) echo_.emplace(question, tokenizer);
}

void Answer::add(model::SampledToken sampled, DraftCounts drafts) {
  const Options& options = *question_.options;
  if (!std::exchange(has_begun_, true)) {
    parser_.emplace(expectation_);
    matcher_.emplace(options.text.stop);
  }
  if (question_.max_new_tokens == 0) return;  // The cluster samples one token even then.

  const bool ends = std::ranges::binary_search(options.generation.end_tokens, sampled.token);
  if (ends) matched_ = std::to_string(sampled.token);
  const std::string decoded = ends && !options.text.keeps_end_token ? "" : detokenizer_.push(sampled.token);
  Piece& piece = backlog_.emplace_back(
      Piece{.sampled = std::move(sampled), .characters = count_characters(decoded), .drafts = drafts});
  const bool was_reasoning = parser_->is_reasoning();
  add_to(piece, parser_->push(decoded));
  piece.is_reasoning = was_reasoning || parser_->is_reasoning();
  if (tokens_added_++ >= options.generation.logits_options.min_tokens) piece.text = look_for_stop(piece.text);
  backlog_bytes_ += piece.bytes();
  if (finished_) stop_reading();
}

std::string Answer::look_for_stop(const std::string& content) {
  std::string text = matcher_->push(content);
  if (!matcher_->matched()) return text;
  finished_ = Finish::stop;
  matched_ = json_string(matcher_->match());
  return question_.options->text.keeps_stop ? text + matcher_->match() : text;
}

void Answer::finish(Finish how) {
  finished_ = question_.max_new_tokens == 0 && how == Finish::stop ? Finish::length : how;
  if (!parser_) return;
  add_to(tail_, parser_->push(detokenizer_.finish()));
  add_to(tail_, parser_->finish(/*is_cut=*/how != Finish::stop));
  if (parser_->has_broken_call()) {  // The broken call's text may have just become content.
    tail_.text.insert(0, matcher_->finish());
  } else {
    tail_.text = look_for_stop(tail_.text);
    tail_.text += matcher_->finish();
  }
  stop_reading();
}

void Answer::stop_reading() {
  has_whole_calls_ = parser_->has_calls() && !parser_->has_broken_call();
  parser_.reset();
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
  backlog_bytes_ -= piece.bytes();
  drafts_ += piece.drafts;
  if (!std::exchange(is_within_step_, piece.drafts.accepted > 0)) steps_ += 1;
  return piece;
}

}  // namespace baton::http
