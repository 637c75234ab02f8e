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
#include "actors/front/gateway/api/resumption.hpp"
#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

// Submits a few answers at a time, so that a long list neither fills the admission queue nor exceeds max_wait
// by queuing behind its own answers. All calls are on the I/O thread, and name an answer by its index.
class Batch {
 public:
  struct Origin {
    std::string name;
    std::string client_id;
    std::chrono::steady_clock::time_point arrival;
    Microseconds waited{};  // For the gateway's workers.
    BodySummary body;
    const Resumption* resumption = nullptr;
  };
  using ListenerFor = std::function<std::shared_ptr<Listener>(std::size_t index)>;

  // The request and the services must outlive the batch.
  Batch(const CompletionRequest& request, Origin origin, const Services& services, ListenerFor listener_for);

  std::vector<Answer>& answers() { return answers_; }
  // The error that ended the whole request. Unset while every answer is complete or may still complete.
  const std::optional<Ending>& failure() const { return failure_; }

  bool has_more_to_generate() const { return submitted_ > 0 || !unsubmitted_.empty(); }
  // The memory of the tokens that have not been taken, and of the cluster's copy of all tokens so far.
  std::size_t unsent_bytes() const { return unsent_bytes_; }
  std::size_t generated_bytes() const { return generated_tokens_ * bytes_a_token; }

  // For a resumed stream, before the answer is submitted: it need not generate these again.
  void begin_with(std::size_t index, std::vector<model::Token> tokens) {
    resumed_tokens_[index] = std::move(tokens);
  }
  void submit_more();
  void set_paused(bool is_paused);
  Piece take_piece(std::size_t index);
  // `drafts` has an entry for each token, or is empty.
  void add_tokens(std::size_t index, std::vector<model::SampledToken> tokens,
                  std::span<const DraftCounts> drafts);
  void end(std::size_t index, const Ending& ending);
  // Finishes the answer with the tokens that it has, unless it is already finished.
  void abort(std::size_t index);
  void cancel_all(CancelCause cause);
  void fail(Ending ending, CancelCause cause);

 private:
  // The gateway's core holds a request's tokens and their pages' keys, and copies them for each room.
  static constexpr std::size_t bytes_a_token = 8;

  std::size_t bytes_in_cluster(std::size_t index) const;
  bool lease_for(std::size_t index);
  Generation generation_for(std::size_t index) const;
  void let_go(std::size_t index);

  const CompletionRequest& request_;
  Origin origin_;
  const Tenant& tenant_;
  Cluster& cluster_;
  KnownPrefixes& known_prefixes_;
  const otel::RequestSpans& spans_;
  MemoryLease in_cluster_;  // For the answers that are submitted.
  ListenerFor listener_for_;
  std::vector<Answer> answers_;
  std::vector<std::optional<StreamId>> streams_;  // By answer. Set while the cluster runs that answer.
  std::map<std::size_t, std::vector<model::Token>> resumed_tokens_;
  std::set<std::size_t> unsubmitted_;
  std::set<std::size_t> starting_;  // Submitted, and without a token yet.
  std::set<std::size_t> extras_;    // Submitted beside another answer.
  std::size_t submitted_ = 0;
  bool has_submitted_ = false;
  bool is_paused_ = false;
  std::size_t unsent_bytes_ = 0;
  std::size_t generated_tokens_ = 0;  // Of the answers that are submitted.
  // An answer was refused for overload or for lack of memory, so only one answer is submitted at a
  // time until an answer ends otherwise.
  bool backs_off_ = false;
  std::optional<Ending> failure_;
};

}  // namespace baton::http
