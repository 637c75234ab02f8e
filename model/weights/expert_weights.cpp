#include "model/weights/expert_weights.hpp"

#include <array>

namespace baton::model {
namespace {

using kernels::panel_rows;

enum Projection : std::uint8_t { gate, up, down };

class ExpertLoader {
 public:
  ExpertLoader(WeightLoader& loader, const std::string& prefix, ExpertTensors tensors, int experts, int width,
               Dimension hidden)
      : loader_(loader),
        prefix_(prefix),
        tensors_(tensors == ExpertTensors::stacked && loader.spec().formats.has_separate_experts(prefix)
                     ? ExpertTensors::separate
                     : tensors),
        experts_(experts),
        inner_(padded_dimension(width)),
        hidden_(hidden) {}

  ExpertWeights load(Range own) {
    const MatrixSlot gate_up_slot = reserve(gate, 2 * inner_.packed, hidden_);
    const MatrixSlot down_slot = reserve(down, hidden_.packed, inner_);
    for (int expert = 0; expert < experts_; ++expert) {
      fill(gate_up_slot, expert, gate, hidden_.axis);
      fill(gate_up_slot, expert, up, hidden_.axis);
      fill(down_slot, expert, down, inner_.axis);
    }
    ExpertWeights weights{loader_.place(gate_up_slot, {.rows = own.times(2 * inner_.packed)}),
                          loader_.place(down_slot, {.rows = own.times(hidden_.packed)})};
    if (tensors_ != ExpertTensors::interleaved) return weights;
    weights.gate_up_bias = load_bias({gate, up}, 2 * inner_.packed, own);
    weights.down_bias = load_bias({down}, hidden_.packed, own);
    return weights;
  }

 private:
  MatrixSlot reserve(Projection projection, int rows, const Dimension& columns) {
    return loader_.reserve(loader_.dtype_for(module(0, projection), Use::expert, columns.axis),
                           experts_ * rows, columns.packed);
  }

  void fill(const MatrixSlot& slot, int expert, Projection projection, const Axis& columns) {
    const Axis rows = packed_rows(expert, projection);
    if (is_stacked()) {
      loader_.fill_from_stack(slot, module(expert, projection), stack(projection),
                              stack_rows(expert, projection), rows, columns,
                              tensors_ == ExpertTensors::interleaved);
    } else {
      loader_.fill(slot, module(expert, projection), Use::expert, rows, columns);
    }
  }

  const float* load_bias(std::initializer_list<Projection> projections, int rows, Range own) {
    const std::size_t offset = loader_.reserve_floats(experts_ * rows);
    for (int expert = 0; expert < experts_; ++expert) {
      for (const Projection projection : projections) {
        loader_.fill_bias_from_stack(offset, stack(projection) + "_bias", stack_rows(expert, projection),
                                     packed_rows(expert, projection));
      }
    }
    return loader_.place_floats(offset, own.times(rows));
  }

  bool is_stacked() const {
    return tensors_ == ExpertTensors::stacked || tensors_ == ExpertTensors::interleaved;
  }

  std::string stack(Projection projection) const {
    return prefix_ + (projection == down ? "down_proj" : "gate_up_proj");
  }

  // An expert in a stack has this name too, by which its format is known.
  std::string module(int expert, Projection projection) const {
    constexpr std::array names{"gate_proj", "up_proj", "down_proj"};
    constexpr std::array deepseek_names{"w1", "w3", "w2"};
    return prefix_ + std::to_string(expert) + "." +
           (tensors_ == ExpertTensors::separate_deepseek ? deepseek_names : names)[projection];
  }

  Axis packed_rows(int expert, Projection projection) const {
    if (projection == down) return {.size = hidden_.axis.size, .start = expert * hidden_.packed};
    return {inner_.axis.size, panel_rows, 2 * panel_rows,
            expert * 2 * inner_.packed + (projection == up ? panel_rows : 0)};
  }

  StackRows stack_rows(int expert, Projection projection) const {
    if (projection == down) return {experts_, hidden_.axis.size, expert};
    const int width = inner_.axis.size;
    const int half = projection == up ? 1 : 0;
    if (tensors_ == ExpertTensors::interleaved) return {experts_, 2 * width, expert, half, 2};
    return {experts_, 2 * width, expert, half * width};
  }

  WeightLoader& loader_;
  const std::string& prefix_;
  ExpertTensors tensors_;
  int experts_;
  Dimension inner_;
  Dimension hidden_;
};

}  // namespace

ExpertWeights load_experts(WeightLoader& loader, const std::string& prefix, ExpertTensors tensors,
                           int experts, int width, Dimension hidden, Range own) {
  return ExpertLoader(loader, prefix, tensors, experts, width, hidden).load(own);
}

}  // namespace baton::model
