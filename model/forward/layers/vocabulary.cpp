#include "model/forward/layers/vocabulary.hpp"

#include <algorithm>

namespace baton::model {

using kernels::Activations;

Vocabulary::Vocabulary(const Rank& rank)
    : rank_(rank),
      vocabulary_block_(kernels::padded(kernels::divide_up(rank.spec.vocab_size, rank.shard.tp))) {
  add_weights();
  const int logit_rows = std::min(rank.limits.max_rows, rank.limits.max_logit_rows);
  if (rank.shard.tp > 1)
    logit_blocks_ = rank.workspace.activations(rank.shard.tp * logit_rows, vocabulary_block_);
  logits_ = rank.workspace.activations(logit_rows, rank.shard.tp * vocabulary_block_);
}

void Vocabulary::add_weights() {
  WeightLoader& loader = rank_.loader;
  const Dimension vocabulary = padded_dimension(rank_.spec.vocab_size);
  const auto table = [&](const std::string& module) {
    const MatrixSlot slot = loader.reserve(loader.dtype_for(module, Use::vocabulary, rank_.hidden().axis),
                                           vocabulary.packed, rank_.hidden().packed);
    loader.fill(slot, module, Use::vocabulary, vocabulary.axis, rank_.hidden().axis);
    return slot;
  };
  const Spec& spec = rank_.spec;
  const MatrixSlot embedding = table(spec.has_only_head ? head_module(spec) : embedding_module(spec));
  const MatrixSlot head = spec.tied_embeddings ? embedding : table(head_module(spec));
  const int first = std::min(rank_.shard.rank * vocabulary_block_, vocabulary.packed);
  embedding_ = loader.place(embedding);
  head_ = loader.place(head, {.rows = Range{first, std::min(vocabulary_block_, vocabulary.packed - first)}});
}

Activations Vocabulary::logits(Activations states) const {
  const Activations whole = run_head(states);
  if (const float cap = rank_.spec.logit_cap; cap != 0)
    rank_.device->activate(
        {.input = whole, .function = kernels::Activation::soft_cap, .cap = cap, .output = whole});
  return whole;
}

Activations Vocabulary::run_head(Activations states) const {
  const Shard shard = rank_.shard;
  const int rows = states.rows;
  const Activations whole = logits_.first(rows);
  if (shard.tp == 1) {
    rank_.gemm({.input = states, .weights = head_, .output = whole});
    return whole;
  }
  const auto block_of = [&](int rank) { return logit_blocks_.range(rank * rows, rows); };
  rank_.gemm({.input = states, .weights = head_, .output = block_of(shard.rank)});
  rank_.collective->all_gather(std::as_writable_bytes(logit_blocks_.first(shard.tp * rows).values()));
  for (int rank = 0; rank < shard.tp; ++rank) {
    rank_.device->copy_rows(
        {.input = block_of(rank), .output = whole, .first_column = rank * vocabulary_block_});
  }
  return whole;
}

}  // namespace baton::model
