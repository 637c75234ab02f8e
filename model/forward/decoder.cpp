#include "model/forward/decoder.hpp"

#include <algorithm>

namespace baton::model {
namespace {

using kernels::Activations;

std::unique_ptr<MixerLayers> make_mixer(const Rank& rank, Mixer mixer) {
  if (mixer == Mixer::compressed) return make_compressed_attention(rank);
  if (mixer == Mixer::delta_net) return make_delta_net(rank);
  return mixer == Mixer::mla || mixer == Mixer::sparse_mla ? make_mla(rank, mixer) : make_gqa(rank, mixer);
}

}  // namespace

Decoder::Decoder(const Rank& rank)
    : rank_(rank),
      vocabulary_block_(kernels::padded(kernels::divide_up(rank.spec.vocab_size, rank.shard.tp))),
      normed_(rank.operands(rank.hidden().packed)),
      update_(rank.activations(normed_.width)) {
  add_vocabulary();
  int widest = normed_.width;
  for (const LayerParts& parts : rank.spec.layer_parts()) {
    std::unique_ptr<MixerLayers>& layers = mixers_[parts.mixer];
    if (layers == nullptr) layers = make_mixer(rank, parts.mixer);
    widest = std::max(widest, layers->output_slices().back());
  }
  residual_.emplace(rank);
  feed_forward_.emplace(rank, *residual_);
  if (rank.spec.layer_input_dim > 0) layer_inputs_.emplace(rank, *residual_);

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

void Decoder::forward(const StepPlan& plan, const kernels::SampleResult* last_samples) {
  const kernels::StepTokens tokens{plan.tokens.on_device, last_samples};
  const Activations normed = normed_.first(plan.token_count());
  plan.make_rope_tables(*rank_.device);
  residual_->begin(embedding_, tokens, normed);
  if (layer_inputs_) layer_inputs_->begin(tokens);
  const int last_storing = last_storing_layer(rank_.spec);
  // A fence between two layers shows the watchdog progress. The runner adds the last layer's.
  for (int layer = 0; layer < last_storing; ++layer) {
    finish_layer(layer, tokens, mixer_of(layer).mix(plan, layer, normed));
    rank_.device->fence();
  }

  // Once the last KV is stored, only the tokens whose logits are needed, to sample or to score, go on.
  const Activations mixed = mixer_of(last_storing).mix(plan, last_storing, normed);
  if (finishes_every_token(plan)) {
    finish_layer(last_storing, tokens, mixed);
    run_sharing_layers(plan, last_storing + 1);
  } else if (plan.sample_count() > 0) {
    residual_->check();
    residual_->keep(plan.last_tokens.on_device, plan.sample_count());
    if (layer_inputs_) layer_inputs_->keep();
    finish_layer(last_storing, {}, rows_that_sample(plan, mixed));
    if (last_storing + 1 < rank_.spec.layers) {
      plan.sampling_tokens().make_rope_tables(*rank_.device);
      run_sharing_layers(plan.sampling_tokens(), last_storing + 1);
    }
  }
  for (const auto& [kind, layers] : mixers_) layers->end_step(plan);
  residual_->check();
  // A rank has checked only its own heads.
  if (rank_.shard.tp > 1) rank_.collective->all_reduce(std::span(rank_.overflow_marks, plan.token_count()));
}

void Decoder::run_sharing_layers(const StepPlan& plan, int first_layer) {
  for (int layer = first_layer; layer < rank_.spec.layers; ++layer) {
    rank_.device->fence();
    finish_layer(layer, {}, mixer_of(layer).mix(plan, layer, normed_.first(plan.token_count())));
  }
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

// Adds the output of each of the layer's blocks to the residual, and leaves the next input in `normed_`. A
// bias comes after the all-reduce, so that it is added once and in the same place for every TP size.
void Decoder::finish_layer(int layer, kernels::StepTokens tokens, Activations mixed) {
  const Activations normed = normed_.first(mixed.rows);
  const Activations update = update_.first(mixed.rows);
  const MixerLayers& mixer = mixer_of(layer);
  const Linear& output = mixer.output(layer);
  rank_.gemm(
      {.input = mixed, .weights = output.matrix, .slice_ends = mixer.output_slices(), .output = update});
  rank_.all_reduce(update);
  residual_->add(update, output.bias, normed);

  const float* bias = feed_forward_->run(layer, tokens, normed, update);
  residual_->add(update, bias, normed);

  if (!layer_inputs_) return;
  layer_inputs_->run(layer, normed, update);
  residual_->add(update, nullptr, normed);
}

Activations Decoder::rows_that_sample(const StepPlan& plan, Activations all) const {
  const Activations rows{sampling_rows_, plan.sample_count(), all.width, all.dtype};
  rank_.device->copy_rows({all, plan.last_tokens.on_device, rows});
  return rows;
}

Activations Decoder::logits(Activations states) const {
  const Activations whole = run_head(states);
  if (const float cap = rank_.spec.logit_cap; cap != 0)
    rank_.device->activate(
        {.input = whole, .function = kernels::Activation::soft_cap, .cap = cap, .output = whole});
  return whole;
}

Activations Decoder::run_head(Activations states) const {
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
