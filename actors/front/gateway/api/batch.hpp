// A Batch is all the answers that one HTTP request asks for: `n` for each prompt. Each answer is a separate
// request to the cluster.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "actors/front/gateway/api/answer.hpp"

namespace baton::http {

// Submits a few answers at a time, so that a long list neither fills the admission queue nor exceeds max_wait
// by queuing behind its own answers. All calls are on the I/O thread, and name an answer by its index.
class Batch {
 public:
  struct Origin {
    std::string name;
    std::string client_id;
    std::chrono::steady_clock::time_point arrival;
  };
  using ListenerFor = std::function<std::shared_ptr<Listener>(std::size_t index)>;

  // The request must outlive the batch.
  Batch(const CompletionRequest& request, Origin origin, const model::Tokenizer& tokenizer, Cluster& cluster,
        ListenerFor listener_for);

  std::vector<Answer>& answers() { return answers_; }
  // The error that ended the whole request. Unset while every answer is complete or may still complete.
  const std::optional<Ending>& failure() const { return failure_; }

  void submit_more();
  void add_tokens(std::size_t index, std::vector<model::SampledToken> tokens);
  void end(std::size_t index, const Ending& ending);
  // Finishes the answer with the tokens that it has, unless it is already finished.
  void abort(std::size_t index);
  void cancel_all(CancelCause cause);

 private:
  Generation generation_for(std::size_t index) const;
  void let_go(std::size_t index);

  const CompletionRequest& request_;
  Origin origin_;
  Cluster& cluster_;
  ListenerFor listener_for_;
  std::vector<Answer> answers_;
  std::vector<std::optional<StreamId>> streams_;  // By answer. Set while the cluster runs that answer.
  std::set<std::size_t> unsubmitted_;
  std::set<std::size_t> starting_;  // Submitted, and without a token yet.
  std::size_t submitted_ = 0;
  // The cluster refused an answer for overload, so nothing more is submitted until another answer ends.
  bool backs_off_ = false;
  std::optional<Ending> failure_;
};

}  // namespace baton::http
