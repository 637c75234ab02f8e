// One answer as it grows: the tokens that the client has not been sent yet, and the text that each adds.
#pragma once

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

// Takes tokens one at a time, so the result does not depend on how they were batched. Stop strings are looked
// for in the content alone, so they cut neither the reasoning nor a tool call.
class Answer {
 public:
  // The first three must outlive the answer. `sample` counts the answers to one question.
  Answer(const Question& question, const model::Expectation& expectation, const model::Tokenizer& tokenizer,
         int sample);

  const Question& question() const { return question_; }
  int sample() const { return sample_; }

  void set_cached(CachedTokens cached) { cached_ = cached; }
  void set_retries(int retries) { retries_ = retries; }
  void set_prompt_scores(std::vector<model::SampledToken> scores) { echo_->set_scores(std::move(scores)); }
  // Only until it is finished, which a stop string does.
  void add(model::SampledToken sampled);
  // Moves the text that was held back into the tail.
  void finish(Finish how);

  bool has_begun() const { return has_begun_; }
  // Whether the cluster is about to end it.
  bool has_last_token() const;
  std::optional<Finish> finished() const { return finished_; }
  // The stop string or the end token, as JSON.
  const std::string& matched() const { return matched_; }
  const Piece& tail() const { return tail_; }
  // Once it is finished: whether it has tool calls, and all are whole.
  bool has_whole_calls() const { return has_whole_calls_; }
  const CachedTokens& cached() const { return cached_; }
  int retries() const { return retries_; }

  bool has_piece() const;
  Piece take_piece();
  // Of the answer's own.
  int tokens_taken() const { return tokens_added_ - static_cast<int>(backlog_.size()); }

 private:
  std::string look_for_stop(const std::string& content);
  void stop_reading();

  const Question& question_;
  const model::Expectation& expectation_;
  int sample_;
  model::Detokenizer detokenizer_;
  // These two live only while tokens come, as they can be large.
  std::optional<model::ReplyParser> parser_;
  std::optional<StopMatcher> matcher_;
  std::optional<Echo> echo_;
  std::deque<Piece> backlog_;
  int tokens_added_ = 0;
  bool has_begun_ = false;
  std::optional<Finish> finished_;
  std::string matched_ = "null";
  Piece tail_;
  bool has_whole_calls_ = false;
  CachedTokens cached_;
  int retries_ = 0;
};

}  // namespace baton::http
