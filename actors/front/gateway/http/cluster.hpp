// The cluster as the HTTP server sees it: token ids go in, and token ids come out.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/sampling/logits_options.hpp"
#include "model/sampling/token.hpp"

namespace baton::http {

// A request that passed validation.
struct Generation {
  std::string name;       // The id that the client sees, and that the log gives.
  std::string client_id;  // The client's X-Request-ID, if any.
  std::vector<model::Token> prompt;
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
};

enum class Outcome {
  end_token,    // The last token delivered is one of the end tokens.
  length,       // max_new_tokens were delivered.
  dead_end,     // 400: the grammar allows no next token.
  overloaded,   // 429
  unavailable,  // 503
  timed_out,    // 504: the request's own deadline passed.
  failed,       // 500
};

struct Ending {
  Outcome outcome = Outcome::failed;
  std::string reason;                     // For the client, when the outcome is an error.
  std::chrono::seconds retry_after = {};  // When overloaded or unavailable.
};

// How many of a prompt's tokens came from each tier of the cache.
struct CachedTokens {
  int device = 0;
  int host = 0;
  int storage = 0;

  int total() const { return device + host + storage; }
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
  // Called once before the first token, if `score_from` is set, with the logprobs of the prompt's tokens from
  // that position on.
  virtual void on_prompt_scores(std::vector<model::SampledToken>&&) {}
  virtual void on_tokens(std::vector<model::SampledToken> tokens) = 0;
  virtual void on_ending(Ending ending) = 0;
};

enum class StreamId : std::uint64_t {};

enum class CancelCause { hang_up, stop_string, aborted };

// The tiers of the prefix cache that a flush empties.
enum class Flushed { memory, storage };

// Called on the cluster's thread with the reason why a flush failed, or with an empty string once it is done.
using FlushListener = std::function<void(const std::string& error)>;

struct Health {
  bool serving = false;
  std::string reason;  // Why the cluster is not serving.
};

// Safe from any thread. No call blocks.
class Cluster {
 public:
  virtual ~Cluster() = default;
  virtual Health health() const = 0;
  // The refusal that a request of this priority and at least this size is certain to get, if any. Such a
  // request need not be tokenized.
  virtual std::optional<Ending> certain_refusal(int priority, int prompt_tokens) const = 0;
  virtual StreamId submit(Generation generation, std::shared_ptr<Listener> listener) = 0;
  // Valid at any time, and may repeat.
  virtual void cancel(StreamId stream, CancelCause cause) = 0;
  virtual void flush_cache(Flushed tiers, FlushListener listener) = 0;
  // Counts a request that ended before it was submitted. `cause` is as the log gives it.
  virtual void count_turned_away(std::string_view cause) = 0;
};

}  // namespace baton::http
