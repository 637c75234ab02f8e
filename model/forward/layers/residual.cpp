#include "model/forward/layers/residual.hpp"

#include <algorithm>
#include <cassert>

namespace baton::model {

using kernels::Activations;

Residual::Residual(const Rank& rank)
    : rank_(rank),
      strands_(rank.spec.strands.count),
      all_(rank.activations(std::max(strands_, 1) * rank.hidden().packed)),
      kept_(rank.workspace.activations(rank.limits.max_rows, rank.hidden().packed)),
      logits_(rank.activations(kernels::padded(strands_ * (strands_ + 2)))),
      mixes_(rank.workspace.array<kernels::StrandMix>(strands_ > 0 ? rank.limits.max_step_tokens : 0)) {
  const bool is_deepseek = rank.has_deepseek_names();
  for (int layer = 0; layer < rank.spec.layers; ++layer) {
    const std::string prefix = rank.layer_prefix(layer);
    add_block(prefix + (is_deepseek ? "attn_norm" : "input_layernorm"), prefix + "hc_attn", false);
    add_block(prefix + (is_deepseek ? "ffn_norm" : "post_attention_layernorm"), prefix + "hc_ffn", false);
  }
  add_block(is_deepseek ? "norm" : "model.norm", "hc_head", true);
}

void Residual::add_block(const std::string& norm, const std::string& strands, bool is_head) {
  Placer& placer = rank_.placer;
  Block& block = blocks_.emplace_back(Block{.norm = placer.norm(norm, rank_.spec.hidden_size)});
  if (strands_ == 0) return;
  const int logits = is_head ? strands_ : strands_ * (strands_ + 2);
  const int parts = is_head ? 1 : 3;
  block.logits =
      placer.f32_matrix(strands + "_fn", plain(logits), of_heads(strands_, rank_.spec.hidden_size));
  block.scales = placer.f32_vector(strands + "_scale", {static_cast<std::uint64_t>(parts)}, plain(parts));
  block.bias = placer.f32_vector(strands + "_base", {static_cast<std::uint64_t>(logits)}, plain(logits));
}

void Residual::begin(const kernels::Matrix& embedding, kernels::StepTokens tokens, Activations normed) {
  current_ = all_.first(normed.rows);
  kept_tokens_ = nullptr;
  next_block_ = 0;
  for (int column = 0; column < current_.width; column += normed.width) {
    rank_.device->embed({embedding, tokens, current_.from_column(column)});
  }
  if (strands_ > 0) return advance_strands({}, normed);
  rank_.device->add_norm({.residual = current_, .norm = blocks_[next_block_++].norm, .output = normed});
}

void Residual::add(Activations update, const float* bias, Activations normed) {
  if (strands_ == 0)
    return rank_.device->add_norm({current_, update.data, bias, blocks_[next_block_++].norm, normed});
  assert(bias == nullptr);
  advance_strands(update, normed);
}

void Residual::keep(const std::int32_t* tokens, int count) {
  assert(strands_ == 0);
  rank_.device->copy_rows({current_, tokens, kept_.first(count)});
  current_ = kept_.first(count);
  kept_tokens_ = tokens;
}

void Residual::advance_strands(Activations update, Activations normed) {
  const Block& block = blocks_[next_block_++];
  const kernels::MergeStrands merge{.strands = current_,
                                    .count = strands_,
                                    .logits = logits_.first(normed.rows),
                                    .scales = block.scales,
                                    .bias = block.bias,
                                    .epsilon = rank_.spec.strands.epsilon,
                                    .rounds = rank_.spec.strands.rounds,
                                    .norm = block.norm,
                                    .output = normed,
                                    .mixes = next_block_ < blocks_.size() ? mixes_ : nullptr};
  rank_.device->advance_strands({update, mixes_, block.logits, merge});
}

}  // namespace baton::model
