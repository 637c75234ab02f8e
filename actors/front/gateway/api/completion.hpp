// A Completion runs one completion request: the gateway's workers prepare it, then it is submitted, and then
// it is answered as tokens arrive.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "actors/front/gateway/api/flow_control.hpp"
#include "actors/front/gateway/api/preparation.hpp"

namespace baton::http {

// Runs on the I/O thread.
class Completion final : public Exchange, public std::enable_shared_from_this<Completion> {
 public:
  Completion(std::string name, Services services, Channel& channel);

  void start(Api api, Request request);
  // Finishes the answers that have this id, or all answers if there is no id, with the tokens that they have.
  void abort(const std::optional<std::string>& id);

  void on_drained() override { respond(); }
  void on_hang_up() override;
  void on_tick() override;

 private:
  class Relay;

  const CompletionRequest& request() const { return preparation_->request(); }
  void fetch_kept_tokens();
  void submit();
  std::unique_ptr<Writer> make_writer();
  void abort_answers(const std::optional<std::string>& id);
  bool goes_by(std::size_t index, const std::string& id);
  void refuse(const ApiError& error);
  // `error` is null unless the client was sent one.
  void end_spans(const ApiError* error, bool is_hang_up = false);
  TurnedAway as_turned_away(std::string cause = {}) const;
  Microseconds age() const;
  void respond();
  void respond_soon();

  std::string name_;
  std::string client_id_;
  const Services services_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  Channel* channel_;  // Null once the response is complete or the client has left.
  BodySummary body_;
  KnownPrefixes::Marks body_marks_;  // They become known once the request is served.
  // Aborts that came before the request's ids were parsed.
  std::set<std::optional<std::string>> early_aborts_;
  bool has_turn_coming_ = false;
  std::map<std::size_t, std::vector<model::Token>> kept_tokens_;  // By answer, until they are submitted.
  int fetches_ = 0;                                               // That have no answer yet.
  std::shared_ptr<Preparation> preparation_;
  std::optional<Batch> batch_;
  std::optional<Responder> responder_;
  std::optional<FlowControl> flow_;
};

}  // namespace baton::http
