// The answers that one request asks for. Each is a request of its own to the cluster.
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

// Submits a few answers at a time, so that a long list neither fills the admission queue nor waits out
// max_wait behind itself. All calls are on the I/O thread, and name an answer by its index.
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
  // What ended the whole request, unless every answer is or may yet be complete.
  const std::optional<Ending>& failure() const { return failure_; }

  void submit_more();
  void add_tokens(std::size_t index, std::vector<model::SampledToken> tokens);
  void end(std::size_t index, const Ending& ending);
  // Finishes it with what it has, unless it is finished.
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
  std::vector<std::optional<StreamId>> streams_;  // Of those that the cluster has.
  std::set<std::size_t> unsubmitted_;
  std::set<std::size_t> starting_;  // Submitted, and without a token yet.
  std::size_t submitted_ = 0;
  bool backs_off_ = false;  // The cluster had no room for one more, so the next waits until another ends.
  std::optional<Ending> failure_;
};

}  // namespace baton::http
