#include "model/decoder.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>

namespace baton::model {

using kernels::Activations;
using kernels::Matmul;

DecoderBuffers::DecoderBuffers(Workspace& workspace, const Spec& spec, Shard shard, RunnerLimits limits) {
  const RankShape shape(spec, shard);
  const int tokens = limits.max_step_tokens;
  const int logit_rows = std::min(limits.max_rows, max_logit_rows);
  residual = workspace.activations(tokens, shape.hidden);
  normed = workspace.operands(tokens, shape.hidden, spec.weight_dtype);
  update = workspace.activations(tokens, shape.hidden);
  queries = workspace.activations(tokens, shape.queries.count);
  keys = workspace.activations(tokens, shape.keys.count);
  values = workspace.activations(tokens, shape.keys.count);
  attended = workspace.operands(tokens, shape.queries.count, spec.weight_dtype);
  inner = workspace.operands(tokens, shape.inner.count, spec.weight_dtype);
  last_residual = workspace.activations(limits.max_rows, shape.hidden);
  if (shard.tp > 1) logit_blocks = workspace.activations(shard.tp * logit_rows, shape.vocabulary_block);
  logits = workspace.activations(logit_rows, shard.tp * shape.vocabulary_block);
}

Decoder::Decoder(kernels::Device& device, kernels::Collective* collective, const Weights& weights,
                 KvCache& cache, Shard shard, const DecoderBuffers& buffers)
    : device_(device),
      collective_(collective),
      cache_(cache),
      head_dim_(weights.spec().head_dim),
      shard_(shard),
      shape_(weights.spec(), shard),
      weights_(place_weights(device, weights, shape_)),
      buffers_(buffers) {
  assert(collective != nullptr || shard.tp == 1);
  assert(cache.page_stride() ==
         weights_.layers.size() * layer_cache(0).heads * 2 * layer_cache(0).matrix_bytes());
}

void Decoder::forward(const StepPlan& plan, const kernels::DrawResult* last_draws) {
  const int tokens = plan.token_count();
  const Activations residual = buffers_.residual.first(tokens);
  const Activations attended = buffers_.attended.first(tokens);
  device_.embed({weights_.embedding, plan.tokens.on_device, residual, last_draws});
  device_.add_norm({.residual = residual,
                    .norm = weights_.layers.front().attention_norm,
                    .output = buffers_.normed.first(tokens)});

  const int last_layer = static_cast<int>(weights_.layers.size()) - 1;
  for (int layer = 0; layer < last_layer; ++layer) {
    attend(plan, layer);
    finish_layer(layer, attended, residual);
    device_.fence();  // For the watchdog. The runner adds the last layer's.
  }

  // Once the last layer's KV is stored, only the tokens that a draw follows matter.
  attend(plan, last_layer);
  if (plan.draw_count() == 0) return;
  if (plan.draw_count() == tokens) return finish_layer(last_layer, attended, residual);
  const Activations last_attended{buffers_.queries.data, plan.draw_count(), attended.width, attended.dtype};
  const Activations last_residual = buffers_.last_residual.first(plan.draw_count());
  device_.copy_rows({attended, plan.last_tokens.on_device, last_attended});
  device_.copy_rows({residual, plan.last_tokens.on_device, last_residual});
  finish_layer(last_layer, last_attended, last_residual);
}

// From `normed` to `attended`.
void Decoder::attend(const StepPlan& plan, int layer) {
  const LayerWeights& weights = weights_.layers[layer];
  const int tokens = plan.token_count();
  const Activations normed = buffers_.normed.first(tokens);
  const Activations queries = buffers_.queries.first(tokens);
  const Activations keys = buffers_.keys.first(tokens);
  const Activations values = buffers_.values.first(tokens);
  const auto projection = [&](const Linear& linear, Activations output) {
    return Matmul{.input = normed, .weights = linear.matrix, .bias = linear.bias, .output = output};
  };
  device_.matmul(std::array{projection(weights.query, queries), projection(weights.key, keys),
                            projection(weights.value, values)});
  device_.rotate_and_store({.queries = queries,
                            .keys = keys,
                            .values = values,
                            .query_norm = weights.query_norm,
                            .key_norm = weights.key_norm,
                            .head_dim = head_dim_,
                            .rotations = plan.rotations.on_device,
                            .slots = plan.slots.on_device,
                            .cache = layer_cache(layer)});
  device_.attention({.queries = queries,
                     .cache = layer_cache(layer),
                     .group_size = shape_.group_size,
                     .group_offset = shape_.group_offset,
                     .scale = 1 / std::sqrt(static_cast<float>(head_dim_)),
                     .blocks = plan.query_blocks.on_device,
                     .block_count = static_cast<int>(plan.query_blocks.host.size()),
                     .pages = plan.page_tables.on_device,
                     .output = buffers_.attended.first(tokens),
                     .single_blocks = plan.single_blocks()});
}

// Adds the attention's output and the MLP to the residual, and leaves the next layer's input in `normed`.
void Decoder::finish_layer(int layer, Activations attended, Activations residual) {
  const LayerWeights& weights = weights_.layers[layer];
  const Activations inner = buffers_.inner.first(residual.rows);
  add_projection(attended, weights.attention_output, shape_.query_slice_ends, residual, weights.mlp_norm);
  matmul({.input = buffers_.normed.first(residual.rows),
          .weights = weights.gate_up.matrix,
          .bias = weights.gate_up.bias,
          .gated = true,
          .output = inner});
  const bool is_last = layer + 1 == std::ssize(weights_.layers);
  add_projection(inner, weights.down, shape_.inner_slice_ends, residual,
                 is_last ? weights_.final_norm : weights_.layers[layer + 1].attention_norm);
}

// The matmul adds the lower levels of the tree of slices, and the collective the upper. The bias comes after
// both, so that it is added once and in the same place for every TP size.
void Decoder::add_projection(Activations input, const Linear& linear, std::span<const int> slice_ends,
                             Activations residual, const kernels::Norm& next_norm) {
  const Activations update = buffers_.update.first(input.rows);
  matmul({.input = input, .weights = linear.matrix, .slice_ends = slice_ends, .output = update});
  if (shard_.tp > 1) collective_->all_reduce(update.values());
  device_.add_norm({residual, update.data, linear.bias, next_norm, buffers_.normed.first(input.rows)});
}

Activations Decoder::logits(int first_draw, int draws) {
  const Activations states = buffers_.normed.range(first_draw, draws);
  const Activations whole = buffers_.logits.first(draws);
  if (shard_.tp == 1) {
    matmul({.input = states, .weights = weights_.head, .output = whole});
    return whole;
  }
  const auto block_of = [&](int rank) {
    return Activations{buffers_.logit_blocks.row(rank * draws), draws, shape_.vocabulary_block};
  };
  matmul({.input = states, .weights = weights_.head, .output = block_of(shard_.rank)});
  collective_->all_gather(std::as_writable_bytes(buffers_.logit_blocks.first(shard_.tp * draws).values()));
  for (int rank = 0; rank < shard_.tp; ++rank) {
    device_.copy_rows(
        {.input = block_of(rank), .output = whole, .first_column = rank * shape_.vocabulary_block});
  }
  return whole;
}

kernels::PagedKv Decoder::layer_cache(int layer) const {
  return {.data = cache_.layer_blocks(0, layer),
          .dtype = cache_.layout().streams.front().dtype,
          .heads = shape_.keys.count / shape_.head_width,
          .head_width = shape_.head_width,
          .page_stride = cache_.page_stride()};
}

}  // namespace baton::model
