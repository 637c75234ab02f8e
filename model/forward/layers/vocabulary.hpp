// The embedding, which is whole on every rank, and the LM head, which ranks split by rows.
#pragma once

#include "model/forward/layers/rank.hpp"

namespace baton::model {

class Vocabulary {
 public:
  explicit Vocabulary(const Rank& rank);

  const kernels::Matrix& embedding() const { return embedding_; }

  // Runs the LM head on at most as many states as logit_table() has rows. Every rank gets all the logits,
  // which are valid until the next call.
  kernels::Activations logits(kernels::Activations states) const;
  kernels::Activations logit_table() const { return logits_; }

 private:
  void add_weights();
  kernels::Activations run_head(kernels::Activations states) const;

  const Rank& rank_;
  // Each rank's share of the vocabulary. It is the same size on every rank, so the last ranks' may be partly
  // or wholly unused.
  int vocabulary_block_;
  kernels::Matrix embedding_;
  kernels::Matrix head_;
  kernels::Activations logit_blocks_;  // [rank][row][block], with more than one rank.
  kernels::Activations logits_;
};

}  // namespace baton::model
