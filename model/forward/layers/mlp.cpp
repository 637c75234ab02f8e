#include "model/forward/layers/mlp.hpp"

#include <array>

namespace baton::model {

using kernels::Activations;
using kernels::panel_rows;

MlpNames::MlpNames(const Rank& rank, const std::string& prefix)
    : gate(prefix + (rank.has_deepseek_names() ? "w1" : "gate_proj")),
      up(prefix + (rank.has_deepseek_names() ? "w3" : "up_proj")),
      down(prefix + (rank.has_deepseek_names() ? "w2" : "down_proj")) {}

GatedRows::GatedRows(int width, int first_row)
    : gate{width, panel_rows, 2 * panel_rows, first_row},
      up{width, panel_rows, 2 * panel_rows, first_row + panel_rows} {}

Mlp::Mlp(const Rank& rank, int width, bool keeps_slices)
    : rank_(rank),
      width_(padded_dimension(width, mlp_block_columns)),
      columns_(units_of(rank.shard, width_.packed / mlp_block_columns).times(mlp_block_columns)),
      slice_ends_(rank.slices_of(width_.packed / mlp_block_columns, mlp_block_columns)),
      keeps_slices_(keeps_slices),
      inner_(rank.operands(columns_.count)),
      slices_(rank.workspace.activations(
          keeps_slices ? rank.limits.max_step_tokens * static_cast<int>(slice_ends_.size()) : 0,
          rank.hidden().packed)) {}

void Mlp::add_layer(int layer, const std::string& prefix) {
  const MlpNames names(rank_, prefix);
  layers_[layer] = {add_gate_up(names), add_down(names)};
}

Linear Mlp::add_gate_up(const MlpNames& names) const {
  WeightLoader& loader = rank_.loader;
  const GatedRows rows(width_.axis.size, 0);
  const MatrixSlot slot = loader.reserve(loader.dtype_for(names.gate, Use::projection, rank_.hidden().axis),
                                         2 * width_.packed, rank_.hidden().packed);
  loader.fill(slot, names.gate, Use::projection, rows.gate, rank_.hidden().axis);
  loader.fill(slot, names.up, Use::projection, rows.up, rank_.hidden().axis);
  const kernels::Matrix matrix = loader.place(slot, {.rows = columns_.times(2)});
  if (!rank_.spec.mlp_bias) return {matrix};
  const std::size_t bias = loader.reserve_floats(slot.rows);
  loader.fill_bias(bias, names.gate, rows.gate);
  loader.fill_bias(bias, names.up, rows.up);
  return {matrix, loader.place_floats(bias, columns_.times(2))};
}

std::vector<Linear> Mlp::add_down(const MlpNames& names) const {
  WeightLoader& loader = rank_.loader;
  if (!keeps_slices_)
    return {loader.linear(names.down, rank_.hidden(), width_, {.columns = columns_}, rank_.spec.mlp_bias)};
  const MatrixSlot slot = loader.reserve(loader.dtype_for(names.down, Use::projection, width_.axis),
                                         rank_.hidden().packed, width_.packed);
  loader.fill(slot, names.down, Use::projection, rank_.hidden().axis, width_.axis);
  std::vector<Linear> slices;
  for (std::size_t slice = 0; slice < slice_ends_.size(); ++slice) {
    const Range columns{columns_.first + slice_start(slice), slice_ends_[slice] - slice_start(slice)};
    slices.push_back({loader.place(slot, {.columns = columns})});
  }
  return slices;
}

const float* Mlp::run(int layer, Activations normed, Activations update) const {
  const Layer& weights = layers_.at(layer);
  const Linear& down = weights.down.front();
  const kernels::Gemm first = gate_up(weights, normed);
  rank_.device->mlp(
      first, {.input = first.output, .weights = down.matrix, .slice_ends = slice_ends_, .output = update});
  return down.bias;
}

const float* Mlp::run_slices(int layer, Activations normed) const {
  const Layer& weights = layers_.at(layer);
  const kernels::Gemm first = gate_up(weights, normed);
  rank_.gemm(first);
  std::array<kernels::Gemm, kernels::max_slices> gemms;
  for (int slice = 0; slice < std::ssize(slice_ends_); ++slice) {
    gemms[slice] = {.input = first.output.from_column(slice_start(slice)),
                    .weights = weights.down[slice].matrix,
                    .output = slices_.range(slice * normed.rows, normed.rows)};
  }
  rank_.device->gemm(std::span(gemms).first(slice_ends_.size()));
  return slices_.data;
}

kernels::Gemm Mlp::gate_up(const Layer& weights, Activations normed) const {
  return {.input = normed,
          .weights = weights.gate_up.matrix,
          .bias = weights.gate_up.bias,
          .swiglu = true,
          .output = inner_.first(normed.rows),
          .glu = rank_.spec.glu};
}

}  // namespace baton::model
