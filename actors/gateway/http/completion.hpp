// The life of one completion request: prepared by a worker, submitted, then answered as tokens arrive.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "actors/gateway/http/answer.hpp"
#include "actors/gateway/http/event_loop.hpp"
#include "actors/gateway/http/exchange.hpp"
#include "actors/gateway/http/response.hpp"
#include "actors/gateway/http/worker_pool.hpp"

namespace baton::http {

// Runs on the I/O thread, except for prepare() and the Listener's calls, which only post to it.
class Completion final : public Exchange, public Listener, public std::enable_shared_from_this<Completion> {
 public:
  struct Services {
    const LoadedModel& model;
    const Limits& limits;
    Cluster& cluster;
    Post post;
  };

  Completion(Api api, std::string name, Services services, Channel& channel);

  void start(Request request, WorkerPool& workers);

  void on_drained() override;
  void on_hang_up() override;
  void on_cached(int tokens) override;
  void on_prompt_scores(std::vector<model::SampledToken>) override {}
  void on_tokens(std::vector<model::SampledToken> tokens) override;
  void on_ending(Ending ending) override;

 private:
  // What exists once the cluster has the request.
  struct Submitted {
    Answer answer;
    ResponseWriter writer;
    bool streamed = false;
    StreamId stream = {};
    std::optional<Ending> ending;  // Once set, the cluster needs no cancel and is no longer heard.
    bool head_sent = false;
  };

  void prepare(const Request& request);
  void submit(CompletionRequest request);
  void refuse(const ApiError& error);
  void log_ending(std::string_view cause, std::string_view details) const;
  std::chrono::milliseconds age() const;

  void add_tokens(Submitted& state, std::vector<model::SampledToken> tokens);
  void end(Submitted& state, Ending ending);
  void respond(Submitted& state);
  void send_events(Submitted& state);
  void send_object(Submitted& state, std::string_view finish_reason);
  void send_part(Submitted& state, const ResponseHead& head, std::string_view part, bool last);

  const Api api_;
  const std::string name_;
  std::string client_id_;
  const Services services_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  Channel* channel_;                     // Null once the response is complete or the client has left.
  std::atomic<bool> abandoned_ = false;  // Spares the worker.
  std::unique_ptr<Submitted> submitted_;
};

}  // namespace baton::http
