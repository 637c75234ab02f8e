#include "model/forward/decoder.hpp"

#include <algorithm>

namespace baton::model {
namespace {

using kernels::Activations;

std::unique_ptr<AttentionLayers> make_attention(const Rank& rank) {
  if (rank.spec.attention == AttentionKind::compressed) return make_compressed_attention(rank);
  return rank.spec.attention == AttentionKind::mla ? make_mla(rank) : make_gqa(rank);
}

}  // namespace

Decoder::Decoder(const Rank& rank)
    : rank_(rank),
      vocabulary_block_(kernels::padded(kernels::divide_up(rank.spec.vocab_size, rank.shard.tp))),
      mlp_(rank, rank.spec.intermediate_size, false),
      normed_(rank.operands(rank.hidden().packed)),
      update_(rank.activations(normed_.width)) {
  add_vocabulary();
  attention_ = make_attention(rank);
  residual_.emplace(rank);
  if (rank.spec.moe.layers.any()) experts_.emplace(rank);
  for (int layer = 0; layer < rank.spec.layers; ++layer) add_feed_forward(layer);

  const int widest = std::max(normed_.width, attention_->output_slices().back());
  sampling_rows_ = rank.workspace.activations(rank.limits.max_rows, widest).data;
  const int logit_rows = std::min(rank.limits.max_rows, rank.limits.max_logit_rows);
  if (rank.shard.tp > 1)
    logit_blocks_ = rank.workspace.activations(rank.shard.tp * logit_rows, vocabulary_block_);
  logits_ = rank.workspace.activations(logit_rows, rank.shard.tp * vocabulary_block_);
}

// The embedding is whole on every rank, and the LM head is split by rows.
void Decoder::add_vocabulary() {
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

void Decoder::add_feed_forward(int layer) {
  const std::string prefix = rank_.layer_prefix(layer) + (rank_.has_deepseek_names() ? "ffn." : "mlp.");
  rank_.spec.moe.layers[layer] ? experts_->add_layer(layer, prefix) : mlp_.add_layer(layer, prefix);
}

void Decoder::forward(const StepPlan& plan, const kernels::SampleResult* last_samples) {
  const kernels::StepTokens tokens{plan.tokens.on_device, last_samples};
  const Activations normed = normed_.first(plan.token_count());
  plan.make_rope_tables(*rank_.device);
  residual_->begin(embedding_, tokens, normed);
  const int last_layer = rank_.spec.layers - 1;
  for (int layer = 0; layer < last_layer; ++layer) {
    finish_layer(layer, tokens, attention_->attend(plan, layer, normed));
    // A fence after each layer shows the watchdog progress. The runner adds the last layer's.
    rank_.device->fence();
  }

  // Once the last layer's KV is stored, only the tokens whose logits are needed, to sample or to score, go
  // on.
  const Activations attended = attention_->attend(plan, last_layer, normed);
  if (finishes_every_token(plan)) {
    finish_layer(last_layer, tokens, attended);
  } else if (plan.sample_count() > 0) {
    residual_->check();
    residual_->keep(plan.last_tokens.on_device, plan.sample_count());
    finish_layer(last_layer, {}, rows_that_sample(plan, attended));
  }
  residual_->check();
  // A rank has checked only its own heads.
  if (rank_.shard.tp > 1) rank_.collective->all_reduce(std::span(rank_.overflow_marks, plan.token_count()));
}

bool Decoder::finishes_every_token(const StepPlan& plan) const {
  return plan.sample_count() == plan.token_count() || plan.score_count() > 0 ||
         rank_.spec.hc_streams.count > 0;
}

Activations Decoder::sampling_states(const StepPlan& plan) const {
  const bool are_apart = finishes_every_token(plan) && plan.sample_count() < plan.token_count();
  return are_apart ? rows_that_sample(plan, normed_.first(plan.token_count()))
                   : normed_.first(plan.sample_count());
}

// Adds the attention's output and then the MLP's to the residual, and leaves the next input in `normed_`.
void Decoder::finish_layer(int layer, kernels::StepTokens tokens, Activations attended) {
  const Activations normed = normed_.first(attended.rows);
  const Activations update = update_.first(attended.rows);
  const Linear& output = attention_->output(layer);
  rank_.gemm({.input = attended,
              .weights = output.matrix,
              .slice_ends = attention_->output_slices(),
              .output = update});
  add_to_residual(update, output.bias);
  if (!rank_.spec.moe.layers[layer]) return add_to_residual(update, mlp_.run(layer, normed, update));
  experts_->run(layer, tokens, normed, update);
  add_to_residual(update, nullptr);
}

// The rank has added the lower levels of the tree of slices, and the collective adds the upper. The bias
// comes after both, so that it is added once and in the same place for every TP size.
void Decoder::add_to_residual(Activations update, const float* bias) {
  if (rank_.shard.tp > 1) rank_.collective->all_reduce(update.values());
  residual_->add(update, bias, normed_.first(update.rows));
}

Activations Decoder::rows_that_sample(const StepPlan& plan, Activations all) const {
  const Activations rows{sampling_rows_, plan.sample_count(), all.width, all.dtype};
  rank_.device->copy_rows({all, plan.last_tokens.on_device, rows});
  return rows;
}

Activations Decoder::logits(Activations states) const {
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

// Builds a decoder with no device, and notes the weights that it asks for.
WeightLayout weight_layout(const Spec& spec) {
  Workspace workspace(nullptr);
  WeightLoader loader(spec, nullptr, nullptr);
  const Rank rank{{}, spec, {}, {}, workspace, loader};
  const Decoder decoder(rank);
  return std::move(loader).layout();
}

}  // namespace baton::model
