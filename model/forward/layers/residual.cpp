#include "model/forward/layers/residual.hpp"

#include <algorithm>
#include <cassert>

namespace baton::model {

using kernels::Activations;

Residual::Residual(const Rank& rank)
    : rank_(rank),
      hc_streams_(rank.spec.hc_streams.count),
      all_(rank.activations(std::max(hc_streams_, 1) * rank.hidden().packed)),
      kept_(rank.workspace.activations(rank.limits.max_rows, rank.hidden().packed)),
      logits_(rank.activations(kernels::padded(hc_streams_ * (hc_streams_ + 2)))),
      mixes_(rank.workspace.array<kernels::HcMix>(hc_streams_ > 0 ? rank.limits.max_step_tokens : 0)) {
  if (rank.spec.embedding_scale != 1)
    embedding_scale_ = rank.workspace.constants({rank.spec.embedding_scale});
  for (int layer = 0; layer < rank.spec.layers; ++layer) add_layer(rank.layer_prefix(layer));
  add_block(model_prefix(rank.spec) + "norm", "hc_head", true);
  if (rank.spec.has_draft_head()) add_draft_head();
}

void Residual::add_draft_head() {
  const Spec& spec = rank_.spec;
  first_head_block_ = blocks_.size();
  for (int layer = spec.layers; layer < spec.all_layers(); ++layer) add_layer(rank_.layer_prefix(layer));
  const DraftHeadNames names = spec.draft_head.names;
  const std::string prefix =
      names == DraftHeadNames::qwen ? draft_head_prefix(spec) : rank_.layer_prefix(spec.all_layers() - 1);
  add_block(prefix + (names == DraftHeadNames::after_layers ? "shared_head.norm" : "norm"),
            prefix + "hc_head", true);
}

void Residual::add_layer(const std::string& prefix) {
  const Spec& spec = rank_.spec;
  const bool is_deepseek = rank_.has_deepseek_names();
  const auto norm = [&](const char* name) { return rank_.norm(prefix + name, spec.hidden_size); };
  add_block(prefix + (is_deepseek ? "attn_norm" : "input_layernorm"), prefix + "hc_attn", false);
  if (spec.norms == Norms::before) {
    add_block(prefix + (is_deepseek ? "ffn_norm" : "post_attention_layernorm"), prefix + "hc_ffn", false);
  } else {
    blocks_.back().output_norm = norm("post_attention_layernorm");
    blocks_.push_back({norm("pre_feedforward_layernorm"), norm("post_feedforward_layernorm")});
  }
  if (spec.layer_input_dim > 0) blocks_.push_back({.output_norm = norm("post_per_layer_input_norm")});
  if (spec.scales_layers)
    blocks_.back().factor = rank_.loader.vector(prefix + "layer_scalar", {1}, padded_dimension(1));
}

void Residual::add_block(const std::string& norm, const std::string& hc_streams, bool is_last) {
  WeightLoader& loader = rank_.loader;
  Block& block =
      blocks_.emplace_back(Block{.norm = rank_.norm(norm, rank_.spec.hidden_size), .is_last = is_last});
  if (hc_streams_ == 0) return;
  const int logits = is_last ? hc_streams_ : hc_streams_ * (hc_streams_ + 2);
  const int parts = is_last ? 1 : 3;
  block.logits = loader.f32_matrix(hc_streams + "_fn", padded_dimension(logits),
                                   of_heads(hc_streams_, rank_.spec.hidden_size));
  block.scales =
      loader.f32_vector(hc_streams + "_scale", {static_cast<std::uint64_t>(parts)}, padded_dimension(parts));
  block.bias =
      loader.f32_vector(hc_streams + "_base", {static_cast<std::uint64_t>(logits)}, padded_dimension(logits));
}

void Residual::begin(const kernels::Matrix& embedding, kernels::StepTokens tokens, Activations normed) {
  restart(normed.rows);
  next_block_ = 0;
  embed(embedding, tokens, normed);
}

void Residual::begin_head(const kernels::Matrix& embedding, kernels::StepTokens tokens, Activations normed) {
  restart(normed.rows);
  next_block_ = first_head_block_;
  embed(embedding, tokens, normed);
}

void Residual::restart(int tokens) {
  current_ = all_.first(tokens);
  kept_tokens_ = nullptr;
}

void Residual::begin_head(Activations addend, Activations normed) {
  next_block_ = first_head_block_;
  rank_.device->add_norm({.residual = current_, .update = addend.data});
  enter(blocks_[next_block_++], {}, normed);
}

void Residual::embed(const kernels::Matrix& embedding, kernels::StepTokens tokens, Activations normed) {
  for (int column = 0; column < current_.width; column += normed.width) {
    rank_.device->embed({embedding, tokens, current_.from_column(column)});
  }
  if (hc_streams_ > 0) return enter(blocks_[next_block_++], {}, normed);
  rank_.device->add_norm({.residual = current_,
                          .norm = blocks_[next_block_++].norm,
                          .output = normed,
                          .factor = embedding_scale_});
}

void Residual::add(Activations update, const float* bias, Activations normed) {
  if (hc_streams_ > 0) {
    assert(bias == nullptr);
    return enter(blocks_[next_block_++], update, normed);
  }
  const Block& finished = blocks_[next_block_ - 1];
  if (finished.output_norm.weight != nullptr) check(update);
  rank_.device->add_norm({current_, update.data, bias, blocks_[next_block_++].norm, normed,
                          finished.output_norm, finished.factor});
}

void Residual::keep(const std::int32_t* tokens, int count) {
  assert(hc_streams_ == 0);
  rank_.device->copy_rows({current_, tokens, kept_.first(count)});
  current_ = kept_.first(count);
  kept_tokens_ = tokens;
}

void Residual::repeat_unnormed_output(Activations output) const {
  Block last = blocks_[next_block_ - 1];
  last.norm.weight = nullptr;
  enter(last, {}, output);
}

// Makes a block's input. Only hyper-connections take the update of the block before along with that.
void Residual::enter(const Block& block, Activations update, Activations normed) const {
  if (hc_streams_ == 0)
    return rank_.device->add_norm({.residual = current_, .norm = block.norm, .output = normed});
  const kernels::MergeHcStreams merge{.hc_streams = current_,
                                      .count = hc_streams_,
                                      .logits = logits_.first(normed.rows),
                                      .scales = block.scales,
                                      .bias = block.bias,
                                      .epsilon = rank_.spec.hc_streams.epsilon,
                                      .sinkhorn_iterations = rank_.spec.hc_streams.sinkhorn_iterations,
                                      .norm = block.norm,
                                      .output = normed,
                                      .mixes = block.is_last ? nullptr : mixes_};
  rank_.device->advance_hc_streams({update, mixes_, block.logits, merge});
}

}  // namespace baton::model
