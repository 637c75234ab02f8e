// Runs one rank's share of a model, a step at a time.
//
// A token's logits depend on its prefix alone: not on the other rows, the chunking or the threads, and on a
// CPU not on the TP size either.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/collective.hpp"
#include "kernels/device.hpp"
#include "model/cache/kv_cache.hpp"
#include "model/forward/step/head_query.hpp"
#include "model/forward/step/step.hpp"
#include "model/sampling/token.hpp"
#include "model/weights/weights.hpp"

namespace baton::model {

// The most memory that a runner takes beyond the KV pool.
struct RunnerBytes {
  std::size_t weights = 0;  // On a device that copies them.
  std::size_t working = 0;
};

RunnerBytes runner_bytes(const Spec& spec, Shard shard, RunnerLimits limits);

// The type of the activations that the model's GEMMs read. An f32 cache asks for f32 throughout.
kernels::Dtype operand_dtype_for(const kernels::Device& device, const Spec& spec, const CacheLayout& layout);

class Runner {
 public:
  // All four must outlive the runner. `collective` is null when tp is 1.
  Runner(kernels::Device& device, kernels::Collective* collective, const Weights& weights, KvCache& cache,
         Shard shard, RunnerLimits limits);
  ~Runner();

  // Queues a step, which stores the rows' KV and samples a token for each row that asks for one, and for each
  // draft: the same on every rank, each of which must be given the same rows. `logits`, where given, is
  // [sampling rows][vocab_size] once the step has finished, before any logits processor.
  //
  // Throws std::invalid_argument, before any work, for rows beyond the limits, the vocabulary or the pool.
  // Any call throws CollectiveError when the group has broken.
  void start(std::span<const Row> rows, std::vector<float>* logits = nullptr);

  // The tokens of the oldest step, if the device is through with it: the sampled ones, then the scored ones.
  std::optional<std::vector<SampledToken>> try_finish();

  // The rows of the step that finished last in which a NaN or an infinity came up, the same on every rank.
  // Their tokens, scores, KV and state mean nothing. The other rows are not affected.
  std::span<const int> overflowed_rows() const;

  // Must follow a step with drafts, once that has finished. `kept` says for each row how many of its tokens
  // are right, which may be none if the row has drafts. The sequence goes on after those, as if the others
  // had never run.
  void keep(std::span<const int> kept);

  // Asks the model's draft head for one more draft in each of some sequences, and waits for it. The runner
  // must be idle, and await no keep(). Every rank must be given the same queries, and gets the same guesses.
  //
  // The calls after a step come in rounds. In the first, each query has one token. Each later round has some
  // of the last round's sequences, in the same order, with one more token each. A round has at most
  // `max_verified_tokens` tokens. The head may write its KV into the pages from `first_position` on, and
  // leaves the state as it is. `logits`, where given, becomes [queries][vocab_size]. Throws as start() does.
  std::vector<HeadGuess> guess_with_head(std::span<const HeadQuery> queries,
                                         std::vector<float>* logits = nullptr);
  // The most rounds after a step, or 0 if the model has no draft head.
  int max_head_drafts() const;
  // Whether only the first round runs the head's layers, so that the others cost little.
  bool head_runs_once() const;

  // Whether a step may start. One can queue behind another that has no drafts, and take its tokens as
  // `pending_token`.
  bool can_queue_step() const;

  // Starts a step on an idle runner, and waits for it.
  std::vector<SampledToken> run(std::span<const Row> rows, std::vector<float>* logits = nullptr);

  // A decode step is padded to the next of these numbers of rows, and runs as a graph. None on a CPU.
  std::span<const int> graph_sizes() const;

  // Advances with each layer, and with each batch of scores. Safe from any thread.
  std::uint64_t progress() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace baton::model
