#include "kernels/check/sample_layers.hpp"

#include <cmath>

namespace baton::kernels::check {

WindowLayer::WindowLayer(Device& device, Dtype operands, const WindowShape& shape, int sequences)
    : queries(random, shape.query_heads, shape.head_dim, padded(shape.head_dim)),
      keys(random, shape.kv_heads(), shape.head_dim, padded(shape.head_dim)),
      values(random, shape.kv_heads(), shape.head_dim, padded(shape.head_dim)),
      sinks(coarse_floats(random, shape.has_sinks ? shape.query_heads : 0, 8)),
      scale(4 / std::sqrt(static_cast<float>(shape.head_dim))),
      device_(device),
      operands_(operands),
      shape_(shape),
      arrays_(device),
      cache_{.dtype = shape.kv, .heads = shape.kv_heads(), .head_width = padded(shape.head_dim)},
      pool_(arrays_, sequences, cache_.heads, ring_blocks_for(shape.window), 2 * cache_.matrix_bytes()) {}

std::vector<float> WindowLayer::run(std::span<const Chunk> chunks, bool attends) {
  SampleStep step(device_, pool_, chunks);
  PagedKv cache = cache_;
  const std::vector fresh(2 * cache.matrix_bytes() * cache.heads * step.fresh_blocks, std::byte{0xff});
  cache.window = {shape_.window, step.places, pool_.rows(),
                  fresh.empty() ? nullptr : step.arrays.copy_of(fresh)};
  std::vector<KvSlot> slots;
  for (const TokenPlace& place : step.host_places) slots.push_back({.index = place.position % page_tokens});
  const RopeAndStore store{.queries = step.table(queries),
                           .keys = step.table(keys),
                           .values = step.table(values),
                           .slots = step.arrays.copy_of(slots),
                           .cache = cache};
  device_.rope_and_store(store);
  std::vector<float> outputs = attends ? attend(step, cache, store.queries) : std::vector<float>();
  device_.advance_window({cache, step.tokens()});
  device_.synchronize();  // The step's arrays are about to be freed.
  return outputs;
}

std::vector<float> WindowLayer::attend(SampleStep& step, const PagedKv& cache,
                                       Activations step_queries) const {
  std::vector<QueryBlock> blocks;
  for (int row = 0; row < step.tokens(); row += blocks.back().tokens) {
    const TokenPlace& place = step.host_places[row];
    blocks.push_back(
        {row, std::min(device_.query_block_tokens(), place.end_position - place.position), place.position});
  }
  const auto longer =
      std::ranges::partition(blocks, [](const QueryBlock& block) { return block.tokens == 1; });
  const Gqa op{.queries = step_queries,
               .cache = cache,
               .group_size = shape_.group_size,
               .group_offset = shape_.group_offset,
               .scale = scale,
               .blocks = step.arrays.copy_of(blocks),
               .block_count = static_cast<int>(blocks.size()),
               .output = step.arrays.blank_table(step.tokens(), step_queries.width, operands_),
               .single_blocks = static_cast<int>(blocks.size() - longer.size()),
               .sinks = sinks.empty() ? nullptr : step.arrays.copy_of(sinks)};
  device_.gqa(op);
  return step.arrays.read(op.output);
}

DeltaLayer::DeltaLayer(Device& device, Dtype operands, const DeltaShape& shape, int key_heads, int sequences)
    : device_(device),
      operands_(operands),
      shape_(shape),
      key_heads_(key_heads),
      arrays_(device),
      pool_(arrays_, sequences, key_heads, shape.rows(), sizeof(float) * shape.row_floats()),
      gates_(random_, key_heads * shape.group_size, shape.value_width, shape.value_width, 2),
      strengths_(random_, padded(first_value_head + key_heads * shape.group_size), 1, 1, 4),
      steps_(random_, strengths_.width(), 1, 1, 4) {
  for (const int channels : {shape.key_width, shape.key_width, shape.group_size * shape.value_width}) {
    conv_inputs_.emplace_back(random_, key_heads, channels, channels);
    conv_weights_.push_back(
        arrays_.copy_of(coarse_floats(random_, std::size_t{1} * key_heads * channels * shape.taps)));
  }
  // The rates are from e^-5 to e^-1, so the state remembers many tokens.
  std::vector<float> log_rates = coarse_floats(random_, steps_.width(), 2);
  for (float& log_rate : log_rates) log_rate -= 3;
  log_rates_ = arrays_.copy_of(log_rates);
  step_biases_ = arrays_.copy_of(coarse_floats(random_, steps_.width()));
  norm_weight_ = arrays_.copy_of(coarse_floats(random_, shape.value_width));
}

std::vector<float> DeltaLayer::step(std::span<const Chunk> chunks) {
  SampleStep step(device_, pool_, chunks);
  ShortConv conv{.state = {shape_, key_heads_, pool_.rows(), step.places, step.sequences}};
  const std::array lengths{0.5F, 1.0F, 0.0F};
  for (std::size_t part = 0; part < conv.parts.size(); ++part) {
    conv.parts[part] = {step.table(conv_inputs_[part]), conv_weights_[part],
                        step.arrays.blank_table(step.tokens(), conv_inputs_[part].width()), lengths[part]};
  }
  device_.short_conv(conv);
  const DeltaRule rule{.queries = conv.parts[0].output,
                       .keys = conv.parts[1].output,
                       .values = conv.parts[2].output,
                       .gates = step.table(gates_),
                       .strengths = step.table(strengths_),
                       .steps = step.table(steps_),
                       .log_rates = log_rates_,
                       .step_biases = step_biases_,
                       .first_value_head = first_value_head,
                       .norm = {norm_weight_, shape_.value_width, 1e-6F},
                       .state = conv.state,
                       .output = step.arrays.blank_table(step.tokens(), gates_.width(), operands_)};
  device_.delta_rule(rule);
  const std::vector<float> convolved =
      side_by_side(step.arrays.read(rule.queries), step.arrays.read(rule.keys), step.tokens());
  return side_by_side(convolved, step.arrays.read(rule.output), step.tokens());
}

}  // namespace baton::kernels::check
