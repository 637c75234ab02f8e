// One answer as it grows: the tokens that the client has not been sent yet, and the text that each adds.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "actors/gateway/http/request.hpp"
#include "actors/gateway/http/stop_matcher.hpp"
#include "model/text/detokenizer.hpp"

namespace baton::http {

struct Piece {
  model::SampledToken sampled;
  std::string text;        // What this token let out, which may be nothing or include earlier tokens' text.
  std::size_t offset = 0;  // How many characters were decoded before this token.
};

// Takes tokens one at a time, so the result does not depend on how they were batched.
class Answer {
 public:
  Answer(Api api, const CompletionRequest& request, const model::Tokenizer& tokenizer);

  // Not once a stop string has matched.
  void add(model::SampledToken sampled);
  // After the last token. Moves the text that was held back into the tail.
  void finish();

  bool met_stop_string() const { return matcher_.matched(); }
  std::size_t token_count() const { return token_count_; }
  const std::deque<Piece>& backlog() const { return backlog_; }
  Piece take_piece();
  const std::string& tail() const { return tail_; }

 private:
  model::Detokenizer detokenizer_;
  StopMatcher matcher_;
  std::vector<model::Token> end_tokens_;
  std::deque<Piece> backlog_;
  std::string tail_;
  std::size_t token_count_ = 0;
  std::size_t characters_ = 0;
};

}  // namespace baton::http
