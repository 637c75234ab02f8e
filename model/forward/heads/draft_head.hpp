// The interface of a model's draft head, on one rank. Its layers follow the model's in the layer stack and in
// the cache, so its KV is handed off and cached with the model's.
//
// A step only stores the head's KV, which takes neither attention nor an MLP. The head's layers run in full
// when it is asked for drafts.
#pragma once

#include <memory>

#include "model/forward/heads/head_rounds.hpp"
#include "model/forward/layers/layer_stack.hpp"
#include "model/forward/layers/vocabulary.hpp"

namespace baton::model {

class DraftHead {
 public:
  virtual ~DraftHead() = default;

  // Called in a step after each of the model's layers, with the layer's output in the residual.
  virtual void read_layer(int /*layer*/) {}
  // Called at the end of a step, once it has sampled. It may overwrite the stack's activations.
  virtual void store(const StepPlan& plan, const kernels::SampleResult* samples) = 0;

  virtual int max_drafts() const = 0;
  virtual void start_round(const HeadRound& round) = 0;
  // The logits for some of that round's queries, in the vocabulary's table.
  virtual kernels::Activations logits(Range queries) = 0;
  // If the head estimates its own confidence: a row for each query of that round, with the logit of
  // that confidence in the first column. Otherwise a table without rows.
  virtual kernels::Activations confidence_logits() const { return {}; }
};

std::unique_ptr<DraftHead> make_mtp_head(const Rank& rank, LayerStack& stack, const Vocabulary& vocabulary);
std::unique_ptr<DraftHead> make_dspark_head(const Rank& rank, LayerStack& stack,
                                            const Vocabulary& vocabulary);

// A plan for the head's own layers, with a row of up to `row_tokens` tokens for each query.
StepPlan make_guess_plan(const Rank& rank, int row_tokens);

// A projection whose input is `parts` hidden states side by side, as a matrix for each of them. Every rank
// has the whole projection.
std::vector<kernels::Matrix> load_split_projection(const Rank& rank, const std::string& module, int parts);

}  // namespace baton::model
