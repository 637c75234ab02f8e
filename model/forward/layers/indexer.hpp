// The indexer of DeepSeek's sparse attention, in every layer that has one. Its top-k picks the tokens, or the
// blocks of tokens, that a token attends to.
//
// Every rank has all the indexer's weights and keys. Ranks split a step's tokens and not the heads, so no
// score is a sum over ranks, and what the ranks exchange does not grow with the context.
#pragma once

#include "model/forward/layers/rank.hpp"

namespace baton::model {

class Indexer {
 public:
  struct Keys {
    int stream = 0;  // In the cache layout.
    int block_tokens = 1;
    int rope = 0;  // Which of the model's RoPE variants the queries get.
    int first_rope_channel = 0;
  };

  Indexer(const Rank& rank, Keys keys);

  void add_layer(const std::string& prefix);

  void store(const StepPlan& plan, int index, kernels::Activations new_keys) const;
  // Returns the picked blocks as [tokens][IndexerSpec::top_k]. They are valid until the next call.
  std::int32_t* pick(const StepPlan& plan, int index, kernels::Activations normed,
                     kernels::Activations low_queries) const;

 private:
  struct Layer {
    kernels::Matrix query;
    kernels::Matrix head_weights;
  };

  kernels::IndexKeys layer_keys(int index) const;
  void pick_for(Range tokens, const StepPlan& plan, int index, kernels::Activations normed,
                kernels::Activations low_queries) const;

  const Rank& rank_;
  const IndexerSpec& shape_;
  Keys keys_;
  int key_width_;
  kernels::Activations queries_;
  kernels::Activations head_weights_;
  std::int32_t* picks_;
  std::vector<Layer> layers_;
};

}  // namespace baton::model
