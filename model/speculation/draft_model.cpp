#include "model/speculation/draft_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "model/forward/warm_up.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::model {
namespace {

constexpr int cpu_draft_slots = 8;
constexpr int gpu_draft_slots = 32;

// A sequence starts with at most half of the context, and again whenever it has filled it.
constexpr int most_draft_context = 2048;
constexpr int least_draft_context = 2 * max_rewind;

// One pass reads at most this many tokens of backlog, since the step's other streams wait meanwhile.
constexpr int backlog_chunk = 128;

double parameters_of(const Spec& spec) {
  double parameters = 0;
  for (const MatrixSource& source : weight_layout(spec).matrix_sources)
    parameters += static_cast<double>(source.rows.size) * source.columns.size;
  return parameters;
}

}  // namespace

void require_can_draft(const Spec& draft) {
  if (cache_layout(draft, KvDtype::bf16).state_pages > 0)
    throw std::runtime_error(
        "it has a sliding window or a recurrent state, which a draft model may not have");
  if (draft.max_context < least_draft_context)
    throw std::runtime_error("its context is shorter than " + std::to_string(least_draft_context) +
                             " tokens");
}

DraftModelShape::DraftModelShape(const Spec& spec, KvDtype target_kv, int max_sequences, bool on_gpu)
    : slots(std::min(max_sequences, on_gpu ? gpu_draft_slots : cpu_draft_slots)),
      layout(cache_layout(spec, target_kv == KvDtype::f32 ? KvDtype::f32 : KvDtype::bf16)),
      limits{.max_step_tokens = backlog_chunk + 2 * slots,
             .max_rows = slots,
             .max_context = std::min(spec.max_context, most_draft_context),
             .max_graph_rows = slots} {
  slot_pages = kernels::divide_up(limits.max_context, layout.page_tokens);
}

DraftModel::DraftModel(kernels::Device& device, kernels::Collective* collective, const Weights& weights,
                       Shard shard, const DraftModelShape& shape, const Spec& target)
    : shape_(shape),
      vocab_size_(weights.spec().vocab_size),
      target_vocab_size_(target.vocab_size),
      relative_size_(parameters_of(weights.spec()) / parameters_of(target)),
      cache_(device, shape.layout, shard, shape.pages()),
      runner_(device, collective, weights, cache_, shard, shape.limits),
      free_slots_(shape.slots) {
  for (int index = 0; index < shape.slots; ++index) {
    std::vector<std::int32_t>& pages = free_slots_[index].pages;
    pages.resize(shape.slot_pages);
    std::iota(pages.begin(), pages.end(), index * shape.slot_pages);
  }
}

// Its bits need not be the same in every batch, so the warm-up's finding does not matter.
void DraftModel::warm_up() {
  model::warm_up(runner_, cache_, shape_.limits, vocab_size_);
}

bool DraftModel::can_guess(const Sequence& sequence, int /*drafts*/) const {
  return slots_.contains(&sequence) || !free_slots_.empty();
}

// Any pass reads a sequence's last token or two.
double DraftModel::backlog_cost(const Sequence& sequence) const {
  const auto size = static_cast<int>(sequence.tokens.size());
  int backlog = std::min(size, shape_.limits.max_context / 2);
  if (const auto held = slots_.find(&sequence); held != slots_.end())
    backlog = std::min(backlog, size - held->second.skipped - static_cast<int>(held->second.tokens.size()));
  return std::max(backlog - 2, 0) * relative_size_;
}

void DraftModel::guess(std::span<DraftQuery> queries) {
  std::vector<Row> rows;
  std::vector<DraftQuery*> answered;
  int spare_tokens = backlog_chunk;
  for (DraftQuery& query : queries) {
    Slot* slot = slot_for(*query.sequence);
    if (slot == nullptr) continue;
    const Row& row = rows.emplace_back(next_row(*slot, query, 2 + spare_tokens));
    spare_tokens -= std::max(static_cast<int>(row.tokens.size()) - 2, 0);
    if (row.sampling != nullptr) answered.push_back(&query);
  }
  had_backlog_ = spare_tokens < backlog_chunk;
  const std::vector<SampledToken> sampled = runner_.run(rows);
  for (std::size_t index = 0; index < answered.size(); ++index) {
    if (sampled[index].token >= target_vocab_size_) continue;
    // A greedy model takes its likeliest token, and so agrees far more often than that token's probability
    // says.
    const bool is_greedy = answered[index]->sequence->sampling.temperature <= 0;
    answered[index]->guess = {sampled[index].token,
                              std::exp(sampled[index].logprob * (is_greedy ? 0.5F : 1))};
  }
}

DraftModel::Slot* DraftModel::slot_for(const Sequence& sequence) {
  if (const auto held = slots_.find(&sequence); held != slots_.end()) return &held->second;
  if (free_slots_.empty()) return nullptr;
  Slot& slot =
      slots_[&sequence] = {.pages = std::move(free_slots_.back().pages), .sampling = sequence.sampling};
  free_slots_.pop_back();
  slot.sampling.top_logprobs = 0;
  slot.skipped = std::max(static_cast<int>(sequence.tokens.size()) - shape_.limits.max_context / 2, 0);
  return &slot;
}

// The tokens that the slot lacks, or as many of them as fit. With the sequence's own random number, the draft
// model samples the model's token wherever their distributions are close.
Row DraftModel::next_row(Slot& slot, const DraftQuery& query, int most_tokens) const {
  const auto size = static_cast<int>(query.tokens.size());
  const int unseen = size - slot.skipped - static_cast<int>(slot.tokens.size());
  if (size - slot.skipped > shape_.limits.max_context ||
      unseen > shape_.limits.max_context / 2 + max_rewind) {
    slot.skipped = size - shape_.limits.max_context / 2;
    slot.tokens.clear();
    slot.known = 0;
  }
  const std::span wanted = query.tokens.subspan(slot.skipped);
  const auto last = static_cast<int>(wanted.size()) - 1;
  int first = std::min(slot.known, last);
  while (first < last && first < std::ssize(slot.tokens) && slot.tokens[first] == readable(wanted[first]))
    ++first;
  const int end = std::min(last + 1, first + most_tokens);
  slot.tokens.resize(first);
  for (const Token token : wanted.subspan(first, end - first)) slot.tokens.push_back(readable(token));
  slot.known = std::min(end, last + 1 - query.drafts);
  return {.tokens = std::span(slot.tokens).subspan(first),
          .first_position = first,
          .pages = slot.pages,
          .sampling = end > last ? &slot.sampling : nullptr,
          .seed = query.sequence->seed,
          .changes = vocab_size_ == target_vocab_size_ ? query.changes : nullptr,
          .skipped_tokens = slot.skipped};
}

void DraftModel::close(const Sequence& sequence) {
  if (auto held = slots_.extract(&sequence)) free_slots_.push_back({.pages = std::move(held.mapped().pages)});
}

}  // namespace baton::model
