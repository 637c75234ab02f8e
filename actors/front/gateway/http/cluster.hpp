// The cluster as the HTTP server sees it: token ids go in, and token ids come out.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/http/tenant.hpp"
#include "model/sampling/logits_options.hpp"
#include "model/sampling/token.hpp"

namespace baton::http {

using Microseconds = std::chrono::microseconds;

// Runs a task on the I/O thread, in order. Safe from any thread, and does nothing once the server is gone.
using Post = std::function<void(std::function<void()>)>;

// The keys of a prompt's pages in the prefix cache. Only the cluster looks inside.
struct PromptKeys {
  std::string keys;
  std::string numerics_ids;
};

// As msg::Body.
struct BodySummary {
  std::size_t bytes = 0;
  std::uint64_t fingerprint = 0;
};

// In a salt, this byte comes between the request's `cache_salt` and its `extra_key`. Valid UTF-8 never holds
// it, so two different pairs never give the same salt.
inline constexpr char extra_key_mark = '\xFF';

// Where one generation spent its time in the cluster. Times count from its submission.
struct Timeline {
  struct Stage {
    std::string name;
    Microseconds from{};
    Microseconds to{};
    std::uint32_t attempt = 0;  // 0 if it had no room.
    std::vector<std::string> groups;
    std::string_view setback;  // What sent it to this stage, such as "preemption". Usually empty.
  };

  std::vector<Stage> stages;  // Each begins where the one before it ends.
  Microseconds duration{};
  std::uint32_t attempts = 0;
  std::string cause;  // This and the next are as the log gives them.
  std::string reason;
  bool is_complete = false;
};

// A request that passed validation.
struct Generation {
  std::string name;       // The id that the client sees, and that the log gives.
  std::string client_id;  // The client's X-Request-ID, if any.
  std::vector<model::Token> prompt;
  std::vector<model::Token>
      prediction;  // What the client expects the answer to be. It is only a source of drafts.
  model::Sampling sampling;
  model::LogitsOptions logits_options;
  // The prompt's tokens from this position on get logprobs, as `sampling` asks. The position is at least 1.
  // Such a prompt is computed whole, and is not cached.
  std::optional<int> score_from;
  std::optional<std::uint64_t> seed;
  std::vector<model::Token> end_tokens;  // Ascending. Empty if no token ends the answer.
  int max_new_tokens = 1;
  bool streamed = false;
  int priority = 0;                                   // Higher goes first.
  std::optional<std::chrono::milliseconds> deadline;  // For the whole answer, from now.
  std::string cache_salt;                             // Only requests with the same salt share cached pages.
  std::shared_ptr<const PromptKeys> keys;  // From Cluster::hash_prompt(). If null, submit() computes them.
  // These four are as in msg::Submit.
  Microseconds age{};
  Microseconds waited{};
  bool is_extra = false;
  BodySummary body;
  // For a resumable stream: the key under which its tokens are kept, and those with which its answer begins.
  // The listener gets these first, without logprobs.
  std::string keep_as;
  std::vector<model::Token> resumed_tokens;
  Tenant tenant;  // The cluster applies its ceiling to `priority`, and its scope to `cache_salt`.
  // If set, this is called once on the cluster's thread when the generation has ended, even by a cancel.
  std::function<void(Timeline)> on_timeline;
};

enum class Outcome {
  end_token,    // The last token delivered is one of the end tokens.
  length,       // max_new_tokens were delivered.
  dead_end,     // 400: the grammar allows no next token.
  overloaded,   // 429
  unavailable,  // 503
  timed_out,    // 504: the request's own deadline passed.
  failed,       // 500
  slow_reader,  // 408: the client kept its stream paused for too long.
  too_large,    // 400: the answer takes more memory than one request may.
  diverged,     // 409: the rest of a resumed stream would not be the same.
};

// As msg::Shortage.
enum class Shortage : std::uint8_t { cluster, gateway, memory };

// As msg::RateLimits.
struct RateLimits {
  std::int64_t tokens = 0;
  std::int64_t remaining_tokens = 0;
  Microseconds tokens_reset_in{};
  int requests = 0;
  int remaining_requests = 0;
};

struct Ending {
  Outcome outcome = Outcome::failed;
  std::string reason;                     // For the client, when the outcome is an error.
  std::chrono::seconds retry_after = {};  // When overloaded or unavailable.
  Shortage shortage = Shortage::cluster;  // When overloaded.
  bool is_tenants_limit = false;          // When overloaded: the cluster may well have capacity.
  RateLimits rate_limits;
};

// How many of a prompt's tokens came from each tier of the cache.
struct CachedTokens {
  int device = 0;
  int host = 0;
  int storage = 0;

  int total() const { return device + host + storage; }
};

// How many draft tokens were verified and turned out right, and how many were thrown away.
struct DraftCounts {
  int accepted = 0;
  int rejected = 0;

  DraftCounts& operator+=(const DraftCounts& more) {
    accepted += more.accepted;
    rejected += more.rejected;
    return *this;
  }
};

// Receives one generation's results: tokens any number of times, and then one ending, unless the generation
// was cancelled first. Calls come from the cluster's thread and must not block.
class Listener {
 public:
  virtual ~Listener() = default;
  // Before the first token.
  virtual void on_cached(CachedTokens) {}
  // How often the request has gone back to the queue, for lack of memory or after a failure.
  virtual void on_retries(int) {}
  // For a resumable stream: the tag of the group that the next tokens come from.
  virtual void on_group(std::uint32_t) {}
  // Called once before the first token, if `score_from` is set, with the logprobs of the prompt's tokens from
  // that position on.
  virtual void on_prompt_scores(std::vector<model::SampledToken>&&) {}
  // An entry for each token of the next on_tokens(): it is an accepted draft, or may have replaced rejected
  // ones.
  virtual void on_drafts(std::vector<DraftCounts>&&) {}
  virtual void on_tokens(std::vector<model::SampledToken> tokens) = 0;
  virtual void on_ending(Ending ending) = 0;
};

enum class StreamId : std::uint64_t {};

enum class CancelCause { hang_up, stop_string, aborted, slow_reader, out_of_memory, too_large };

// As msg::GatewayStage.
enum class Stage : std::uint8_t { reading, tokenizing, compiling };

// As msg::TurnedAway. `cause` is as the log gives it.
struct TurnedAway {
  std::string cause;
  Shortage shortage = Shortage::cluster;
  std::string reason;
  Stage stage = Stage::reading;
  Microseconds age{};
  BodySummary body;
  std::string log_line;
  std::string tenant;
};

// The requests that are in one stage.
struct StageLoad {
  int requests = 0;
  Microseconds longest{};

  void add(Microseconds age) {
    requests += 1;
    longest = std::max(longest, age);
  }
  bool operator==(const StageLoad&) const = default;
};

// As msg::GatewayLoad.
struct GatewayLoad {
  std::map<Stage, StageLoad> stages;
  std::size_t memory_bytes = 0;
  std::size_t memory_limit = 0;
  std::map<std::pair<std::string_view, int>, std::int64_t> responses;  // By route and status.

  bool operator==(const GatewayLoad&) const = default;
};

// The tiers of the prefix cache that a flush empties.
enum class Flushed { memory, storage };

// Called on the cluster's thread with the reason why an order failed, or with an empty string once it is
// done.
using OrderListener = std::function<void(const std::string& error)>;

// Called on the cluster's thread, with no tokens if none are kept.
using KeptListener = std::function<void(std::vector<model::Token>)>;

// What another gateway has of a stored response: nothing if it has no such response.
struct Fetched {
  std::string found;
  std::string error;  // Why that gateway could not be asked.
};
using FetchListener = std::function<void(Fetched)>;
// Answers another gateway's query, on the cluster's thread.
using ResponseKeeper = std::function<std::string(const std::string& query)>;

// The `rid` of the requests to abort, or nothing for all of them.
using AbortTarget = std::optional<std::string>;

struct Health {
  bool serving = false;
  std::string reason;  // Why the cluster is not serving.
};

// Safe from any thread. No call blocks.
class Cluster {
 public:
  virtual ~Cluster() = default;
  virtual Health health() const = 0;
  // The refusal that a request of this priority would get if at least this many of its tokens miss the cache.
  virtual std::optional<Ending> likely_refusal(const Tenant& tenant, int priority,
                                               int uncached_tokens) const = 0;
  // How long a request may wait for a worker in this stage. Nothing if the cluster sets no limit.
  virtual std::optional<Microseconds> longest_wait(Stage) const { return std::nullopt; }
  // This is the one call that takes time, about as long as tokenizing does.
  virtual std::shared_ptr<const PromptKeys> hash_prompt(std::span<const model::Token>, const Tenant&,
                                                        const std::string& /*cache_salt*/) const {
    return nullptr;
  }
  virtual StreamId submit(Generation generation, std::shared_ptr<Listener> listener) = 0;
  // Valid at any time, and may repeat.
  virtual void cancel(StreamId stream, CancelCause cause) = 0;
  // Stops or resumes the stream's tokens. Those that are on their way still come.
  virtual void pause(StreamId stream, bool is_paused) = 0;
  virtual void flush_cache(Flushed tiers, OrderListener listener) = 0;
  // Passes an abort on to the cluster's other gateways.
  virtual void abort_elsewhere(const AbortTarget&, const OrderListener& listener) { listener({}); }
  // `abort` is called on the cluster's thread, for each abort that another gateway passes on.
  virtual void listen_for_aborts(const std::function<void(const AbortTarget&)>& /*abort*/) {}
  // Asks the group with this tag for the answer so far of a resumable stream.
  virtual void fetch_kept(const std::string& /*keep_as*/, std::uint32_t /*group*/,
                          const KeptListener& listener) {
    listener({});
  }
  // Names this gateway, until it restarts, in the ids of the responses that it stores.
  virtual std::uint32_t gateway_tag() const { return 0; }
  // Puts a query to the ResponseKeeper of the gateway with this tag.
  virtual void fetch_response(std::uint32_t /*keeper*/, const std::string& /*query*/,
                              const FetchListener& listener) {
    listener({});
  }
  virtual void keep_responses_with(const ResponseKeeper&) {}
  // The numerics ids of the groups. Empty while they are unknown.
  virtual std::string numerics_ids() const = 0;
  // Counts a request that ended before it was submitted.
  virtual void count_turned_away(TurnedAway request) = 0;
  virtual void report_load(const GatewayLoad& load) = 0;
  // Names the thread that listeners hand their tokens to. The cluster then generates no faster than that
  // thread works.
  virtual void keep_pace_with(const Post&) {}
};

}  // namespace baton::http
