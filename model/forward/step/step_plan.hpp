// A step's rows as the flat arrays that kernels read. It is made once, and every layer uses it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "model/cache/cache_layout.hpp"
#include "model/forward/step/rope.hpp"
#include "model/forward/step/step.hpp"
#include "model/forward/step/workspace.hpp"
#include "model/spec/shard.hpp"

namespace baton::model {

// The random number for the token at `position`. It has no state, so it is the same after a hand-off or a
// failover, and in any batch.
double uniform_at(std::uint64_t seed, int position);

// The most blocks that a step can have in kernels::KvWindow::fresh. Only a row of several tokens has any.
constexpr int most_fresh_blocks(RunnerLimits limits) {
  return limits.max_step_tokens / kernels::page_tokens +
         std::min(limits.max_rows, limits.max_step_tokens / 2);
}

// The last layer that stores KV or state. After its mixer, only the tokens whose logits are needed have to go
// on.
int last_storing_layer(const Spec& spec);

class StepPlan {
 public:
  // `whole` is given only for its sampling_tokens().
  StepPlan(Workspace& workspace, const Spec& spec, const CacheLayout& layout, RunnerLimits limits,
           int block_tokens, const StepPlan* whole = nullptr);

  // Throws std::invalid_argument for rows beyond the limits, the vocabulary or the pool.
  void assign(std::span<const Row> rows, int pool_pages, int pending_samples);
  // For a draft head's layers, whose caller has checked the rows. Every token is tentative, and none samples.
  void assign_guesses(std::span<const Row> rows);
  // Pads the batch to `rows` with decode rows that sample. All their KV and state goes to `spare_page`.
  void pad_for_graph(int rows, std::int32_t spare_page);
  // After a step with drafts: cuts the `places` of each row with drafts to its first `kept[row]` tokens,
  // which are no longer tentative. No other token takes part any more.
  void keep(std::span<const int> kept);
  void upload(kernels::Device& device) const;
  // Call it after upload().
  void make_rope_tables(kernels::Device& device) const;

  int token_count() const { return static_cast<int>(tokens.host.size()); }
  int sample_count() const { return static_cast<int>(samples.host.size()); }
  bool has_drafts() const { return has_drafts_; }
  bool is_processed() const { return std::ranges::count(changes, nullptr) < sample_count(); }
  int score_count() const { return static_cast<int>(scores.host.size()); }
  int single_blocks() const { return single_blocks_; }
  // No row's context is longer. A graph is replayed for other rows, so a step padded for a graph gives the
  // model's limit.
  int longest_context() const { return longest_context_; }
  // [tokens][RoPE channels], for one of the model's RoPE variants.
  const float* cos_sin(int rope) const { return rope_tables_[rope].table; }
  kernels::Places token_places() const { return {places.on_device, page_tables.on_device}; }
  kernels::Sequences sequences() const {
    return {first_tokens.on_device, static_cast<int>(first_tokens.host.size())};
  }
  // Whether any row goes on past its first block of KV: see kernels::KvWindow. No decode step does.
  bool has_fresh_blocks() const { return fresh_blocks_ > 0; }

  // The same step, cut to the tokens that sample, for the layers after last_storing_layer(). It is filled
  // only if the model has such layers, and the step has other tokens too.
  const StepPlan& sampling_tokens() const { return *sampling_tokens_; }
  // In such a plan, the index that each token has in the whole step. Otherwise null.
  const std::int32_t* step_indices() const { return step_indices_; }

  // For each token.
  Mirrored<Token> tokens;
  Mirrored<Token> next_tokens;  // For an MTP head. A negative token stands for a sample of this step.
  Mirrored<std::int32_t> positions;
  Mirrored<kernels::KvSlot> slots;       // For GQA.
  Mirrored<kernels::TokenPlace> places;  // For MLA, and for any state.

  Mirrored<kernels::QueryBlock> query_blocks;  // The blocks of one token come first.
  Mirrored<std::int32_t> page_tables;          // Each row's pages, and then the pages of its state.
  Mirrored<std::int32_t> first_tokens;         // Of each row, if there are `places`.

  // For each token that is sampled: one for a row that samples, and one more for each of its drafts.
  Mirrored<std::int32_t> last_tokens;  // The index in the step of the token before it.
  Mirrored<kernels::SampleRequest> samples;
  std::vector<const LogitChanges*> changes;

  // For each token of a draft head that shares its picks: the token, in the last plan that had none of these,
  // whose picks it takes.
  Mirrored<std::int32_t> picking_tokens;

  // For each token that is scored.
  Mirrored<kernels::SampleRequest> scores;
  std::vector<Range> scored_states;  // The runs of the step's tokens whose logits give those scores.

 private:
  void clear();
  void add_last_token(const Row& row, const kernels::TokenPlace& in_step);
  void check(const Row& row, int pool_pages, int pending_samples) const;
  void add_next_tokens(const Row& row);
  void sort_blocks();
  void add_tokens(const Row& row);
  void add_slots(const Row& row, int page_table);
  void add_places(const Row& row, int page_table);
  void check_drafts(const Row& row) const;
  void add_samples(const Row& row);
  void add_scores(const Row& row);
  int reported_tokens(int asked) const;

  std::unique_ptr<StepPlan> sampling_tokens_;
  const std::int32_t* step_indices_;
  std::vector<Rope> ropes_;
  std::vector<kernels::RopeTable> rope_tables_;
  bool needs_slots_;
  bool needs_places_;
  int page_tokens_;
  std::size_t state_pages_;
  int vocab_size_;
  RunnerLimits limits_;
  int block_tokens_;
  bool has_drafts_ = false;
  int single_blocks_ = 0;
  int fresh_blocks_ = 0;
  int longest_context_ = 0;
};

}  // namespace baton::model
