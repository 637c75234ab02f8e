// The drafter that runs a second, smaller model with the same tokenizer.
//
// Drafts pay only while few sequences decode, so the draft model has a small KV pool of its own, with a slot
// for each of a few sequences. It sees only the end of a long sequence. Its KV is never handed off or cached,
// and costs prefill nothing.
#pragma once

#include <unordered_map>
#include <vector>

#include "model/forward/runner.hpp"
#include "model/speculation/drafter.hpp"

namespace baton::model {

// Throws std::runtime_error, with the reason, unless such a model can be a draft model.
void require_can_draft(const Spec& draft);

struct DraftModelShape {
  DraftModelShape(const Spec& spec, KvDtype target_kv, int max_sequences, bool on_gpu);

  int slots;
  int slot_pages;
  CacheLayout layout;
  RunnerLimits limits;

  int pages() const { return slots * slot_pages; }
};

class DraftModel final : public ModelDrafter {
 public:
  // The ranks of a group split the draft model as they split the model, so all of them get the same logits.
  DraftModel(kernels::Device& device, kernels::Collective* collective, const Weights& weights, Shard shard,
             const DraftModelShape& shape, const Spec& target);

  DraftSource source() const override { return DraftSource::draft_model; }
  void warm_up() override;
  bool can_guess(const Sequence& sequence, int drafts) const override;
  double backlog_cost(const Sequence& sequence) const override;
  void guess(std::span<DraftQuery> queries) override;
  bool had_backlog() const override { return had_backlog_; }
  void close(const Sequence& sequence) override;

 private:
  struct Slot {
    std::vector<std::int32_t> pages;
    int skipped = 0;            // The sequence's tokens before those that the draft model sees.
    std::vector<Token> tokens;  // Those that have KV. The last may be drafts that were rejected.
    int known = 0;              // How many of them are sure to be right.
    Sampling sampling;
  };

  Slot* slot_for(const Sequence& sequence);
  Row next_row(Slot& slot, const DraftQuery& query, int most_tokens) const;
  Token readable(Token token) const { return token < vocab_size_ ? token : 0; }

  DraftModelShape shape_;
  int vocab_size_;
  int target_vocab_size_;
  double relative_size_;  // To the model's.
  KvCache cache_;
  Runner runner_;
  std::vector<Slot> free_slots_;
  std::unordered_map<const Sequence*, Slot> slots_;
  bool had_backlog_ = false;
};

}  // namespace baton::model
