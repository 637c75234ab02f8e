// The residual stream, which a token carries from block to block: one sum, or several hyper-connection
// streams. A layer has two blocks, its mixer and its MLP, and a third if it has an embedding of its own. The
// LM head follows the last layer. Every rank has the whole residual.
// A draft head's layers use the same residual, once the model is through with it.
#pragma once

#include <vector>

#include "model/forward/layers/rank.hpp"

namespace baton::model {

class Residual {
 public:
  explicit Residual(const Rank& rank);

  // Both leave the next block's input in `normed`.
  void begin(const kernels::Matrix& embedding, kernels::StepTokens tokens, kernels::Activations normed);
  void add(kernels::Activations update, const float* bias, kernels::Activations normed);

  // These start the draft head's first layer, from embeddings or from the sum of current() and `addend`.
  // Between restart() and begin_head(), the caller fills current().
  void begin_head(const kernels::Matrix& embedding, kernels::StepTokens tokens, kernels::Activations normed);
  void restart(int tokens);
  void begin_head(kernels::Activations addend, kernels::Activations normed);

  // After the last layer, of the model or of its head: the LM head's input again, in a table of another type.
  void repeat_output(kernels::Activations output) const { enter(blocks_[next_block_ - 1], {}, output); }
  // The same without its norm.
  void repeat_unnormed_output(kernels::Activations output) const;

  kernels::Activations current() const { return current_; }
  // Which of the step's tokens those rows belong to. Null until keep() drops tokens.
  const std::int32_t* kept_tokens() const { return kept_tokens_; }

  // Drops all but these tokens. Not supported with hyper-connections.
  void keep(const std::int32_t* tokens, int count);

  // Marks the tokens that have overflowed. An overflow in any block stays visible in the residual, unless a
  // norm hides it first. So an update that goes into a norm is checked by itself.
  void check() const { check(current_); }
  void check(kernels::Activations table) const {
    rank_.device->mark_overflows({{table}, rank_.overflow_marks, kept_tokens_});
  }

 private:
  struct Block {
    kernels::Norm norm;  // Of the block's input, if it has a weight.
    kernels::Norm output_norm;
    const float* factor = nullptr;  // Multiplies the residual after the block.
    kernels::Matrix logits;         // These three are for hyper-connections.
    const float* scales = nullptr;
    const float* bias = nullptr;
    bool is_last = false;  // It only leads to the LM head.
  };

  void add_layer(const std::string& prefix);
  void add_block(const std::string& norm, const std::string& hc_streams, bool is_last);
  void add_draft_head();
  void embed(const kernels::Matrix& embedding, kernels::StepTokens tokens, kernels::Activations normed);
  void enter(const Block& block, kernels::Activations update, kernels::Activations normed) const;

  const Rank& rank_;
  int hc_streams_;
  kernels::Activations all_;
  kernels::Activations kept_;
  kernels::Activations logits_;
  kernels::HcMix* mixes_;
  const float* embedding_scale_ = nullptr;
  std::vector<Block> blocks_;
  std::size_t first_head_block_ = 0;

  // The current step's residual.
  kernels::Activations current_;
  const std::int32_t* kept_tokens_ = nullptr;
  std::size_t next_block_ = 0;
};

}  // namespace baton::model
