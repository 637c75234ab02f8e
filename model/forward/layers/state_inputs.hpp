// A table of activations from which a mixer updates its state.
//
// After a step with drafts, the state is updated again from the accepted tokens' rows. So in any step that is
// small enough to have drafts, each layer has a table of its own. In larger steps, all layers share one.
#pragma once

#include <vector>

#include "model/forward/layers/rank.hpp"

namespace baton::model {

class StateInputs {
 public:
  StateInputs(const Rank& rank, int width) : rank_(rank), shared_(rank.activations(width)) {}

  void add_layer() {
    layers_.push_back(rank_.workspace.activations(rank_.limits.max_verified_tokens, width()));
  }

  // `index` counts the calls of add_layer().
  kernels::Activations of(int index, int tokens) const {
    return (tokens <= layers_[index].rows ? layers_[index] : shared_).first(tokens);
  }
  int width() const { return shared_.width; }

 private:
  const Rank& rank_;
  kernels::Activations shared_;
  std::vector<kernels::Activations> layers_;
};

}  // namespace baton::model
