// A Completion runs one completion request: worker threads prepare it, then it is submitted, and then it is
// answered as tokens arrive.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "actors/front/gateway/api/responder.hpp"
#include "actors/front/gateway/api/services.hpp"
#include "actors/front/gateway/http/worker_pool.hpp"

namespace baton::http {

// Runs on the I/O thread, except for the jobs on worker threads, which post their results back to the I/O
// thread.
class Completion final : public Exchange, public std::enable_shared_from_this<Completion> {
 public:
  Completion(std::string name, Services services, Channel& channel);

  void start(Api api, Request request, WorkerPool& readers, WorkerPool& compilers);
  // Finishes the answers that have this id, or all answers if there is no id, with the tokens that they have.
  void abort(const std::optional<std::string>& id);

  void on_drained() override { respond(); }
  void on_hang_up() override;
  void on_tick() override;

 private:
  class Relay;

  void run_on(WorkerPool& workers, std::string_view task, std::function<void()> work);
  void check_patience(std::string_view task) const;
  void compile();
  void submit();
  std::unique_ptr<Writer> make_writer();
  void abort_answers(const std::optional<std::string>& id);
  bool goes_by(std::size_t index, const std::string& id);
  void refuse(const ApiError& error);
  void log_ending(std::string_view cause, std::string_view details) const;
  std::chrono::milliseconds age() const;
  void respond();
  void respond_soon();

  const std::string name_;
  std::string client_id_;
  const Services services_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  Channel* channel_;                     // Null once the response is complete or the client has left.
  std::atomic<bool> abandoned_ = false;  // Lets the worker threads skip its jobs.
  // Aborts that came before the request's ids were parsed.
  std::set<std::optional<std::string>> early_aborts_;
  bool has_turn_coming_ = false;
  CompletionRequest request_;  // Only the worker threads use it until it is submitted.
  std::optional<Batch> batch_;
  std::optional<Responder> responder_;
};

}  // namespace baton::http
