#include "model/forward/layers/compressor.hpp"

namespace baton::model {

using kernels::Activations;

Compressor::Compressor(const Rank& rank, int stream, int block_tokens, int row_dim)
    : rank_(rank),
      stream_(stream),
      block_tokens_(block_tokens),
      row_dim_(row_dim),
      rows_(rank.activations(kernels::padded(row_dim))),
      values_(rank, halves() * rows_.width),
      gates_(rank, values_.width()) {}

int Compressor::add_layer(const std::string& prefix) {
  WeightLoader& loader = rank_.loader;
  const Dimension channels = of_heads(halves(), row_dim_);
  const std::vector<std::uint64_t> bias_shape{static_cast<std::uint64_t>(block_tokens_),
                                              static_cast<std::uint64_t>(channels.axis.size)};
  layers_.push_back({.value = loader.matrix(prefix + "wkv", Use::unquantized, channels, rank_.hidden()),
                     .gate = loader.matrix(prefix + "wgate", Use::unquantized, channels, rank_.hidden()),
                     .gate_bias = loader.f32_vector(prefix + "ape", bias_shape,
                                                    of_heads(block_tokens_ * halves(), row_dim_)),
                     .norm = loader.norm(prefix + "norm", row_dim_)});
  values_.add_layer();
  gates_.add_layer();
  return static_cast<int>(layers_.size()) - 1;
}

Activations Compressor::compress(const StepPlan& plan, int index, Activations normed) const {
  const Layer& weights = layers_[index];
  const Activations values = values_.of(index, normed.rows);
  const Activations gates = gates_.of(index, normed.rows);
  const Activations rows = rows_.first(normed.rows);
  rank_.checked_gemm({{.input = normed, .weights = weights.value, .output = values},
                      {.input = normed, .weights = weights.gate, .output = gates}});
  add_to_sums(plan, index);
  const int rope = overlaps() ? compressed_ropes::short_blocks : compressed_ropes::long_blocks;
  const int rope_channels = rank_.spec.attention.rope.channels;
  rank_.device->rope_heads(
      {rows, rows.width, weights.norm, row_dim_ - rope_channels, rope_channels, plan.cos_sin(rope)});
  return rows;
}

void Compressor::keep(const StepPlan& plan) const {
  for (int index = 0; index < std::ssize(layers_); ++index) add_to_sums(plan, index);
}

void Compressor::add_to_sums(const StepPlan& plan, int index) const {
  const int tokens = plan.token_count();
  rank_.device->compress({.values = values_.of(index, tokens),
                          .gates = gates_.of(index, tokens),
                          .gate_bias = layers_[index].gate_bias,
                          .block_tokens = block_tokens_,
                          .overlaps = overlaps(),
                          .places = plan.token_places(),
                          .sums = rank_.cache->state_rows(stream_, index),
                          .output = rows_.first(tokens)});
}

}  // namespace baton::model
