// An MTP (multi-token prediction) head: one layer, whose row at position j is made from the hidden state at j
// and the token at j + 1, and gives logits for position j + 2. For each further draft, the layer's own output
// takes the place of the model's hidden state.
//
// A hidden state is the output of the final norm. With hyper-connections, it is the streams before their
// merge.
#include <algorithm>

#include "model/forward/heads/draft_head.hpp"

namespace baton::model {
namespace {

using kernels::Activations;

class MtpHead final : public DraftHead {
 public:
  MtpHead(const Rank& rank, LayerStack& stack, const Vocabulary& vocabulary)
      : rank_(rank),
        stack_(stack),
        vocabulary_(vocabulary),
        layer_(rank.spec.layers),
        streams_(std::max(rank.spec.hc_streams.count, 1)),
        has_window_(rank.spec.parts[layer_].mixer == Mixer::compressed),
        plan_(make_guess_plan(rank, 1)),
        state_indices_(rank.workspace, rank.limits.max_verified_tokens),
        scratch_(rank.activations(streams_ * rank.hidden().packed)),
        normed_states_(rank.operands(scratch_.width)),
        states_(rank.workspace.activations(rank.limits.max_rows + rank.limits.max_verified_tokens,
                                           scratch_.width)),
        outputs_(rank.as_operands(
            rank.workspace.activations(rank.limits.max_verified_tokens, rank.hidden().packed))) {
    add_weights();
  }

  void store(const StepPlan& plan, const kernels::SampleResult* samples) override {
    const Activations states = hidden_states(plan.token_count());
    if (plan.sample_count() > 0)
      rank_.device->copy_rows({states, plan.last_tokens.on_device, states_.first(plan.sample_count())});
    begin_layer(states, {plan.next_tokens.on_device, samples});
    stack_.attention_of(layer_).store(plan, layer_, stack_.normed(states.rows));
  }

  int max_drafts() const override { return rank_.limits.max_verified_tokens; }

  void start_round(const HeadRound& round) override {
    plan_round(round);
    const int tokens = plan_.token_count();
    const kernels::StepTokens next_tokens{plan_.tokens.on_device};
    rank_.device->copy_rows({states_, state_indices_.on_device, scratch_.first(tokens)});
    begin_layer(scratch_.first(tokens), next_tokens);

    // The step has stored the row of depth 0, in a page that may be cached by now. Shared picks list no later
    // row.
    AttentionLayers& attention = stack_.attention_of(layer_);
    if (has_window_ || (round.depth > 0 && !rank_.spec.draft_head.shares_picks))
      attention.store(plan_, layer_, stack_.normed(tokens));
    stack_.finish_layer(layer_, next_tokens, attention.attend(plan_, layer_, stack_.normed(tokens)));
    rank_.device->copy_rows(
        {.input = hidden_states(tokens), .output = states_.range(rank_.limits.max_rows, tokens)});
    rank_.device->copy_rows(
        {stack_.normed(tokens), plan_.last_tokens.on_device, outputs_.first(round.size())});
  }

  Activations logits(Range queries) override {
    return vocabulary_.logits(outputs_.range(queries.first, queries.count));
  }

 private:
  void add_weights() {
    const Spec& spec = rank_.spec;
    const bool is_qwen = spec.draft_head.names == DraftHeadNames::qwen;
    const std::string prefix = is_qwen ? draft_head_prefix(spec) : rank_.layer_prefix(layer_);
    token_norm_ = rank_.norm(prefix + (is_qwen ? "pre_fc_norm_embedding" : "enorm"), spec.hidden_size);
    state_norm_ = rank_.norm(prefix + (is_qwen ? "pre_fc_norm_hidden" : "hnorm"), spec.hidden_size);
    if (spec.draft_head.names == DraftHeadNames::deepseek) {
      token_projection_ = load_split_projection(rank_, prefix + "e_proj", 1).front();
      state_projection_ = load_split_projection(rank_, prefix + "h_proj", 1).front();
      return;
    }
    const std::vector<kernels::Matrix> halves =
        load_split_projection(rank_, prefix + (is_qwen ? "fc" : "eh_proj"), 2);
    token_projection_ = halves.front();
    state_projection_ = halves.back();
  }

  // A window's ring must stay as it is, so it cannot hold the drafts' rows from one round to the next. A
  // layer with a window therefore runs all of a query's tokens in each round, and any other layer only the
  // last.
  void plan_round(const HeadRound& round) {
    const int first_token = has_window_ ? 0 : round.depth;
    const int last_row_tokens = has_window_ ? round.depth : 1;
    const bool repeats_picks = rank_.spec.draft_head.shares_picks && round.depth > 0;
    std::vector<Row> rows;
    state_indices_.host.clear();
    for (int index = 0; index < round.size(); ++index) {
      const HeadQuery& query = round.queries[index];
      rows.push_back({.tokens = query.tokens.subspan(first_token),
                      .first_position = query.first_position - 1 + (repeats_picks ? 0 : first_token),
                      .pages = query.pages,
                      .state = query.state});
      if (first_token == 0) state_indices_.host.push_back(query.sample);
      for (int token = 0; round.depth > 0 && token < last_row_tokens; ++token)
        state_indices_.host.push_back(rank_.limits.max_rows + round.last_indices[index] * last_row_tokens +
                                      token);
    }
    plan_.assign_guesses(rows);
    for (int index = 1; index <= round.size(); ++index)
      plan_.last_tokens.host.push_back(index * (round.depth + 1 - first_token) - 1);
    if (repeats_picks) repeat_picks(round);
    state_indices_.upload(*rank_.device);
    plan_.upload(*rank_.device);
    plan_.make_rope_tables(*rank_.device);
  }

  // Each token has the place of depth 0, and so sees the same rows. Only RoPE gets its true position.
  void repeat_picks(const HeadRound& round) {
    plan_.picking_tokens.host = round.first_indices;
    for (std::int32_t& position : plan_.positions.host) position += round.depth;
  }

  // After the last layer, of the model or of the head.
  Activations hidden_states(int tokens) {
    if (rank_.spec.hc_streams.count > 0) return stack_.residual().current();
    stack_.residual().repeat_output(scratch_.first(tokens));
    return scratch_.first(tokens);
  }

  // The same table, with a row for each stream of each token.
  Activations by_stream(Activations table) const {
    return {table.data, table.rows * streams_, table.width / streams_, table.dtype};
  }

  // Starts the residual as the sum of two projections. `states` may lie in the residual or in `scratch_`.
  void begin_layer(Activations states, kernels::StepTokens next_tokens) {
    const Activations normed = by_stream(normed_states_.first(states.rows));
    rank_.device->add_norm({.residual = by_stream(states), .norm = state_norm_, .output = normed});
    Residual& residual = stack_.residual();
    residual.restart(states.rows);
    // No GEMM has more rows than a step has tokens.
    for (int first = 0; first < normed.rows; first += rank_.limits.max_step_tokens) {
      const int count = std::min(rank_.limits.max_step_tokens, normed.rows - first);
      rank_.gemm({.input = normed.range(first, count),
                  .weights = state_projection_,
                  .output = by_stream(residual.current()).range(first, count)});
    }
    residual.begin_head(project_tokens(next_tokens, states.rows), stack_.normed(states.rows));
  }

  // Returns a table in the residual's shape, with the same values in each stream.
  Activations project_tokens(kernels::StepTokens tokens, int count) const {
    const Activations single = stack_.update(count);
    rank_.device->embed({vocabulary_.embedding(), tokens, single});
    rank_.device->add_norm({.residual = single, .norm = token_norm_, .output = stack_.normed(count)});
    rank_.gemm({.input = stack_.normed(count), .weights = token_projection_, .output = single});
    if (streams_ == 1) return single;
    for (int column = 0; column < scratch_.width; column += single.width)
      rank_.device->copy_rows({.input = single, .output = scratch_.first(count), .first_column = column});
    return scratch_.first(count);
  }

  const Rank& rank_;
  LayerStack& stack_;
  const Vocabulary& vocabulary_;
  int layer_;
  int streams_;
  bool has_window_;
  kernels::Norm token_norm_;
  kernels::Norm state_norm_;
  kernels::Matrix token_projection_;
  kernels::Matrix state_projection_;

  StepPlan plan_;
  Mirrored<std::int32_t> state_indices_;  // For each of the plan's tokens, its row in `states_`.
  Activations scratch_;
  Activations normed_states_;
  // The hidden states behind the last step's samples, and from row `max_rows` on those that the last round
  // made.
  Activations states_;
  Activations outputs_;  // The LM head's input for each query.
};

}  // namespace

std::unique_ptr<DraftHead> make_mtp_head(const Rank& rank, LayerStack& stack, const Vocabulary& vocabulary) {
  return std::make_unique<MtpHead>(rank, stack, vocabulary);
}

}  // namespace baton::model
