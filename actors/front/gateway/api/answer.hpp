// One answer while it is generated: the tokens that the client has not been sent yet, and the text that each
// token adds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "actors/front/gateway/api/echo.hpp"
#include "actors/front/gateway/api/stop_matcher.hpp"

namespace baton::http {

enum class Finish : std::uint8_t { stop, length, abort };

// Takes tokens one at a time, so the result does not depend on how the tokens were batched. Stop strings are
// matched only in the content, so they cut neither the reasoning nor a tool call.
class Answer {
 public:
  // The first three arguments must outlive the answer. `sample` is its index among the `n` answers to one
  // question.
  Answer(const Question& question, const model::Expectation& expectation, const model::Tokenizer& tokenizer,
         int sample);

  const Question& question() const { return question_; }
  int sample() const { return sample_; }

  void set_cached(CachedTokens cached) { cached_ = cached; }
  void set_group(std::uint32_t tag) { group_ = tag; }
  void set_retries(int retries) { retries_ = retries; }
  void set_prompt_scores(std::vector<model::SampledToken> scores) { echo_->set_scores(std::move(scores)); }
  // Call this only until the answer is finished. A token that completes a stop string finishes it.
  void add(model::SampledToken sampled, DraftCounts drafts);
  // Moves the text that was held back into the tail.
  void finish(Finish how);

  bool has_begun() const { return has_begun_; }
  // Whether the last token has been added, so that the cluster is about to end the answer.
  bool has_last_token() const;
  std::optional<Finish> finished() const { return finished_; }
  // The stop string or the end token, as JSON.
  const std::string& matched() const { return matched_; }
  const Piece& tail() const { return tail_; }
  // Once the answer is finished: whether it has tool calls, and all of them are complete.
  bool has_whole_calls() const { return has_whole_calls_; }
  const CachedTokens& cached() const { return cached_; }
  std::uint32_t group() const { return group_; }
  int retries() const { return retries_; }

  bool has_piece() const;
  Piece take_piece();
  // The memory of the generated pieces that have not been taken.
  std::size_t backlog_bytes() const { return backlog_bytes_; }
  // Counts generated tokens only, and not echoed prompt tokens.
  int tokens_added() const { return tokens_added_; }
  int tokens_taken() const { return tokens_added_ - static_cast<int>(backlog_.size()); }
  // Of the tokens that have been taken.
  const DraftCounts& drafts() const { return drafts_; }
  // The steps that gave those tokens, after the step that gave the first token.
  int decode_steps() const { return std::max(steps_ - 1, 0); }

 private:
  std::string look_for_stop(const std::string& content);
  void stop_reading();

  const Question& question_;
  const model::Expectation& expectation_;
  int sample_;
  model::Detokenizer detokenizer_;
  // These two can be large, so they exist only while tokens arrive.
  std::optional<model::ReplyParser> parser_;
  std::optional<StopMatcher> matcher_;
  std::optional<Echo> echo_;
  std::deque<Piece> backlog_;
  std::size_t backlog_bytes_ = 0;
  int tokens_added_ = 0;
  DraftCounts drafts_;
  int steps_ = 0;
  bool is_within_step_ =
      false;  // The last token taken was an accepted draft, so its step gave another token.
  bool has_begun_ = false;
  std::optional<Finish> finished_;
  std::string matched_ = "null";
  Piece tail_;
  bool has_whole_calls_ = false;
  CachedTokens cached_;
  int retries_ = 0;
  std::uint32_t group_ = 0;  // As in Listener::on_group().
};

}  // namespace baton::http
