// DSpark, the draft head of DeepSeek-V4-Flash-0731. Its layers' windows hold rows that are made from the
// outputs of a few of the model's layers. To draft, it runs a block of the newest token and noise tokens,
// which see those windows and each other. The block's token i gives the logits of draft i, and a Markov bias
// of low rank ties that draft to the token before it.
#include <algorithm>
#include <cmath>

#include "model/forward/heads/draft_head.hpp"

namespace baton::model {
namespace {

using kernels::Activations;
using kernels::padded;

class DsparkHead final : public DraftHead {
 public:
  DsparkHead(const Rank& rank, LayerStack& stack, const Vocabulary& vocabulary)
      : rank_(rank),
        shape_(rank.spec.draft_head.dspark),
        stack_(stack),
        vocabulary_(vocabulary),
        plan_(make_guess_plan(rank, shape_.block_tokens)),
        block_indices_(rank.workspace, rank.limits.max_verified_tokens),
        last_tokens_(rank.workspace, rank.limits.max_verified_tokens),
        means_(rank.operands(rank.hidden().packed)),
        projected_(rank.activations(means_.width)),
        zero_logits_(rank.activations(padded(rank.spec.hc_streams.count))),
        block_states_(
            rank.workspace.activations(rank.limits.max_verified_tokens * shape_.block_tokens, means_.width)),
        block_outputs_(rank.as_operands(rank.workspace.activations(block_states_.rows, means_.width))),
        logit_rows_(
            rank.workspace.activations(vocabulary.logit_table().rows, vocabulary.logit_table().width)),
        markov_rows_(for_queries(padded(shape_.markov_rank))),
        markov_operands_(rank.as_operands(for_queries(markov_rows_.width))),
        confidence_inputs_(for_queries(means_.width + markov_rows_.width)),
        confidences_(for_queries(padded(1))) {
    add_weights();
    // Each stream's weight is the sigmoid of its bias alone, which is 1 / count.
    const int count = rank.spec.hc_streams.count;
    const float bias = count == 1 ? kernels::logit_limit : -std::log(static_cast<float>(count - 1));
    mean_bias_ = rank.workspace.constants(std::vector(zero_logits_.width, bias));
  }

  void read_layer(int layer) override {
    const std::span targets = shape_.target_layers();
    const auto target = std::ranges::find(targets, layer) - targets.begin();
    if (target == std::ssize(targets)) return;
    const Activations means = mean_of_streams();
    const Activations sum = projected_.first(means.rows);
    const Activations part = target == 0 ? sum : stack_.update(means.rows);
    rank_.gemm({.input = means, .weights = projections_[target], .output = part});
    if (target > 0) rank_.device->add_norm({.residual = sum, .update = part.data});
  }

  void store(const StepPlan& plan, const kernels::SampleResult* /*samples*/) override {
    const Activations normed = stack_.normed(plan.token_count());
    rank_.device->add_norm({.residual = projected_.first(normed.rows), .norm = norm_, .output = normed});
    for (int layer = rank_.spec.layers; layer < rank_.spec.all_layers(); ++layer)
      stack_.attention_of(layer).store(plan, layer, normed);
  }

  int max_drafts() const override { return blocks_at_once() > 0 ? shape_.block_tokens : 0; }

  void start_round(const HeadRound& round) override {
    if (round.depth == 0) run_blocks(round);
    block_indices_.host.clear();
    last_tokens_.host.clear();
    for (int index = 0; index < round.size(); ++index) {
      block_indices_.host.push_back(round.first_indices[index] * shape_.block_tokens + round.depth);
      last_tokens_.host.push_back(round.queries[index].tokens.back());
    }
    kernels::Device& device = *rank_.device;
    block_indices_.upload(device);
    last_tokens_.upload(device);
    const Activations markov_rows = markov_rows_.first(round.size());
    device.embed({markov_embedding_, {last_tokens_.on_device}, markov_rows});
    device.add_norm({.residual = markov_rows, .output = markov_operands_.first(round.size())});

    const Activations inputs = confidence_inputs_.first(round.size());
    device.copy_rows({block_states_, block_indices_.on_device, inputs});
    device.copy_rows({.input = markov_rows, .output = inputs, .first_column = block_states_.width});
    rank_.gemm(
        {.input = inputs, .weights = confidence_projection_, .output = confidences_.first(round.size())});
  }

  Activations logits(Range queries) override {
    const Activations logits = unbiased_logits(queries);
    const Activations bias = logit_rows_.range(kept_logit_rows_, queries.count);
    rank_.gemm({.input = markov_operands_.range(queries.first, queries.count),
                .weights = markov_projection_,
                .output = bias});
    rank_.device->add_norm({.residual = logits, .update = bias.data});
    return logits;
  }

  Activations confidence_logits() const override { return confidences_; }

 private:
  Activations for_queries(int width) const {
    return rank_.workspace.activations(rank_.limits.max_verified_tokens, width);
  }

  void add_weights() {
    const Spec& spec = rank_.spec;
    const std::string first = rank_.layer_prefix(spec.layers);
    projections_ = load_split_projection(rank_, first + "main_proj", shape_.target_count);
    norm_ = rank_.norm(first + "main_norm", spec.hidden_size);

    const std::string last = rank_.layer_prefix(spec.all_layers() - 1);
    const Dimension tokens = padded_dimension(spec.vocab_size);
    const Dimension markov = padded_dimension(shape_.markov_rank);
    WeightLoader& loader = rank_.loader;
    markov_embedding_ = loader.f32_matrix(last + "markov_head.markov_w1.weight", tokens, markov);
    markov_projection_ = loader.matrix(last + "markov_head.markov_w2", Use::unquantized, tokens, markov);
    confidence_projection_ = loader.f32_matrix(last + "confidence_head.proj.weight", padded_dimension(1),
                                               padded_dimension(spec.hidden_size + shape_.markov_rank));
  }

  Activations mean_of_streams() const {
    const Activations streams = stack_.residual().current();
    rank_.device->merge_hc_streams({.hc_streams = streams,
                                    .count = rank_.spec.hc_streams.count,
                                    .logits = zero_logits_.first(streams.rows),
                                    .scales = zero_logits_.data,
                                    .bias = mean_bias_,
                                    .norm = {nullptr, norm_.size, norm_.epsilon},
                                    .output = means_.first(streams.rows)});
    return means_.first(streams.rows);
  }

  int blocks_at_once() const { return static_cast<int>(plan_.tokens.capacity) / shape_.block_tokens; }

  // With few queries, the LM head's time is that of reading its weights. So it then runs once for whole
  // blocks, if their logits leave room for the bias of one round.
  void run_blocks(const HeadRound& round) {
    for (int first = 0; first < round.size(); first += blocks_at_once()) {
      plan_blocks(round.queries.subspan(first, std::min(blocks_at_once(), round.size() - first)));
      run_layers(first * shape_.block_tokens);
    }
    const int tokens = round.size() * shape_.block_tokens;
    kept_logit_rows_ = tokens + round.size() <= logit_rows_.rows ? tokens : 0;
    if (kept_logit_rows_ == 0) return;
    rank_.device->copy_rows(
        {.input = vocabulary_.logits(block_outputs_.first(tokens)), .output = logit_rows_.first(tokens)});
  }

  void plan_blocks(std::span<const HeadQuery> queries) {
    std::vector<Token> tokens(queries.size() * shape_.block_tokens, shape_.noise_token);
    std::vector<Row> rows;
    for (const HeadQuery& query : queries) {
      const std::span block =
          std::span(tokens).subspan(rows.size() * shape_.block_tokens, shape_.block_tokens);
      block.front() = query.tokens.front();
      rows.push_back({.tokens = block, .first_position = query.first_position, .state = query.state});
    }
    plan_.assign_guesses(rows);
    plan_.upload(*rank_.device);
    plan_.make_rope_tables(*rank_.device);
  }

  void run_layers(int first_row) {
    const kernels::StepTokens tokens{plan_.tokens.on_device};
    const Activations normed = stack_.normed(plan_.token_count());
    stack_.residual().begin_head(vocabulary_.embedding(), tokens, normed);
    for (int layer = rank_.spec.layers; layer < rank_.spec.all_layers(); ++layer) {
      AttentionLayers& attention = stack_.attention_of(layer);
      attention.store(plan_, layer, normed);
      stack_.finish_layer(layer, tokens, attention.attend(plan_, layer, normed));
    }
    rank_.device->copy_rows({.input = normed, .output = block_outputs_.range(first_row, normed.rows)});
    stack_.residual().repeat_unnormed_output(block_states_.range(first_row, normed.rows));
  }

  Activations unbiased_logits(Range queries) const {
    const std::int32_t* indices = block_indices_.on_device + queries.first;
    if (kept_logit_rows_ > 0) {
      const Activations logits = vocabulary_.logit_table().first(queries.count);
      rank_.device->copy_rows({logit_rows_, indices, logits});
      return logits;
    }
    rank_.device->copy_rows({block_outputs_, indices, stack_.normed(queries.count)});
    return vocabulary_.logits(stack_.normed(queries.count));
  }

  const Rank& rank_;
  const DsparkSpec& shape_;
  LayerStack& stack_;
  const Vocabulary& vocabulary_;
  std::vector<kernels::Matrix> projections_;  // One for each target layer.
  kernels::Norm norm_;
  kernels::Matrix markov_embedding_;
  kernels::Matrix markov_projection_;
  kernels::Matrix confidence_projection_;
  const float* mean_bias_ = nullptr;

  StepPlan plan_;
  // For each query of a round: its token of the blocks, and the token before its guess.
  Mirrored<std::int32_t> block_indices_;
  Mirrored<Token> last_tokens_;

  // For each token of a step.
  Activations means_;
  Activations projected_;
  Activations zero_logits_;

  // For each token of the blocks: its last state, before and after the final norm.
  Activations block_states_;
  Activations block_outputs_;
  Activations logit_rows_;  // The blocks' logits, if they are kept, and then the Markov bias.
  int kept_logit_rows_ = 0;

  // For each query.
  Activations markov_rows_;
  Activations markov_operands_;
  Activations confidence_inputs_;
  Activations confidences_;
};

}  // namespace

std::unique_ptr<DraftHead> make_dspark_head(const Rank& rank, LayerStack& stack,
                                            const Vocabulary& vocabulary) {
  return std::make_unique<DsparkHead>(rank, stack, vocabulary);
}

}  // namespace baton::model
