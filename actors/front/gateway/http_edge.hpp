// The gateway's edge implements http::Cluster for the HTTP server. It turns the server's calls into messages,
// and messages into calls to the server's listeners.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/recheck_sampler.hpp"
#include "actors/hicache/page_hasher.hpp"
#include "actors/protocol/addresses.hpp"

namespace baton::actors {

class HttpEdge final : public http::Cluster {
 public:
  // `recheck_share` of the requests are sampled for rechecks. `secret` decides which, and keys their
  // fingerprints.
  HttpEdge(std::unique_ptr<Outbox> outbox, PageHasher hasher, double recheck_share, std::string secret)
      : outbox_(std::move(outbox)), hasher_(std::move(hasher)), sampler_(recheck_share, std::move(secret)) {}

  http::Health health() const override;
  std::optional<http::Ending> likely_refusal(const http::Tenant& tenant, int priority,
                                             int uncached_tokens) const override;
  std::optional<http::Microseconds> longest_wait(http::Stage stage) const override;
  std::shared_ptr<const http::PromptKeys> hash_prompt(std::span<const model::Token> prompt,
                                                      const http::Tenant& tenant,
                                                      const std::string& cache_salt) const override;
  http::StreamId submit(http::Generation generation, std::shared_ptr<http::Listener> listener) override;
  void cancel(http::StreamId stream, http::CancelCause cause) override;
  void pause(http::StreamId stream, bool is_paused) override;
  void flush_cache(http::Flushed tiers, http::OrderListener listener) override;
  void abort_elsewhere(const http::AbortTarget& target, const http::OrderListener& listener) override;
  void listen_for_aborts(const std::function<void(const http::AbortTarget&)>& abort) override;
  void fetch_kept(const std::string& keep_as, std::uint32_t group,
                  const http::KeptListener& listener) override;
  std::uint32_t gateway_tag() const override { return tag_of_gateway(outbox_->process()); }
  void fetch_response(std::uint32_t keeper, const std::string& query,
                      const http::FetchListener& listener) override;
  void keep_responses_with(const http::ResponseKeeper& keeper) override;
  std::string numerics_ids() const override { return current_gate().all_numerics_ids(); }
  void count_turned_away(http::TurnedAway request) override;
  void report_load(const http::GatewayLoad& load) override;
  void keep_pace_with(const http::Post& post) override;

  void on(const msg::Tokens& tokens);
  void on(const msg::KeptTokens& kept);
  void on(const msg::Ended& ended);
  void on(const msg::Gate& gate);
  void on(const msg::Credit& credit);
  void on(const msg::Drain& drain);
  void on(const msg::CacheFlushed& flushed) { finish_order(flushed.number(), flushed.error()); }
  void on(const msg::AbortPassedOn& answer) { finish_order(answer.number(), answer.error()); }
  void on(const msg::AbortRequests& abort);
  void on(const msg::FetchResponse& fetch);
  void on(const msg::StoredResponse& stored);

  // Returns the latest Gate. Sleeps until the first has arrived.
  msg::Gate wait_for_gate();
  // Sleeps until the cluster is shutting down and every request has ended.
  void wait_until_drained();

 private:
  struct Stream {
    std::shared_ptr<http::Listener> listener;
    bool is_resumable = false;
    // Only the actors' thread uses these three.
    std::vector<model::Token> resumed_tokens;  // Until the first new token.
    std::uint32_t round = 1;
    std::uint32_t group = 0;
  };

  using TokenIterator = google::protobuf::RepeatedPtrField<msg::Token>::const_iterator;

  // These tokens all belong to one request.
  void deliver(TokenIterator first, TokenIterator end, std::uint32_t group);
  static void announce(Stream& stream, const msg::Token& token, std::uint32_t group);
  void finish_order(std::uint64_t number, const std::string& error);
  std::optional<std::string> next_sample_key();
  msg::Gate current_gate() const;
  PageHasher hasher_at(const msg::Gate& gate) const;
  void report_timeline(const msg::Ended& ended);
  void end_at_dead_end(std::uint64_t request);
  std::shared_ptr<Stream> stream_of(std::uint64_t request) const;
  // Null if the request has ended or was cancelled already.
  std::shared_ptr<http::Listener> take_listener(std::uint64_t request);

  std::unique_ptr<Outbox> outbox_;
  PageHasher hasher_;
  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Stream>> streams_;
  // Of the traced requests. Unlike a stream, each stays until the core's Ended, which follows a cancel too.
  std::unordered_map<std::uint64_t, std::function<void(http::Timeline)>> timeline_listeners_;
  RecheckSampler sampler_;
  std::uint64_t requests_ = 0;
  std::unordered_map<std::uint64_t, http::OrderListener> order_listeners_;
  std::unordered_map<std::uint64_t, http::KeptListener> kept_listeners_;
  std::unordered_map<std::uint64_t, http::FetchListener> fetch_listeners_;
  std::uint64_t errands_ = 0;
  http::ResponseKeeper keeper_ = [](const std::string&) { return std::string(); };
  http::Post post_ = [](const std::function<void()>& task) { task(); };
  std::function<void(const http::AbortTarget&)> abort_ = [](const http::AbortTarget&) {};
  msg::Gate gate_;
  bool has_gate_ = false;
  bool drained_ = false;
  std::condition_variable changed_;
};

}  // namespace baton::actors
