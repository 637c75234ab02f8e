// Qwen3.5's gated delta net, a linear attention whose state has a fixed size. Ranks split the key heads, and
// each key head takes its value heads along.
#include <cmath>

#include "model/forward/layers/mixer.hpp"
#include "model/forward/layers/state_inputs.hpp"

namespace baton::model {
namespace {

using kernels::Activations;
using kernels::Matrix;
using kernels::padded;

class DeltaNetLayers final : public MixerLayers {
 public:
  explicit DeltaNetLayers(const Rank& rank)
      : rank_(rank),
        spec_(rank.spec.delta_net),
        shape_(delta_shape(spec_)),
        key_heads_(units_of(rank.shard, spec_.key_heads)),
        value_heads_(key_heads_.times(shape_.group_size)),
        parts_{
            make_part(0, spec_.key_heads, spec_.key_dim, key_heads_),
            make_part(spec_.key_heads * spec_.key_dim, spec_.key_heads, spec_.key_dim, key_heads_),
            make_part(2 * spec_.key_heads * spec_.key_dim, spec_.value_heads, spec_.value_dim, value_heads_)},
        gates_(rank.activations(value_heads_.count * shape_.value_width)),
        strengths_(rank, padded(spec_.value_heads)),
        steps_(rank, strengths_.width()),
        results_(rank.operands(gates_.width)) {
    output_slices_ = slice_ends(rank.shard, spec_.key_heads, shape_.group_size * shape_.value_width);
    for (const int layer : rank.spec.layers_with(Mixer::delta_net))
      add_layer(layer, rank.layer_prefix(layer) + "linear_attn.");
  }

  Activations mix(const StepPlan& plan, int layer, Activations normed) override {
    const int tokens = normed.rows;
    if (key_heads_.count == 0) return results_.first(tokens);
    const Layer& weights = layers_.at(layer);
    const auto project = [&](const Matrix& matrix, const StateInputs& output) {
      return kernels::Gemm{
          .input = normed, .weights = matrix, .output = output.of(weights.state_index, tokens)};
    };
    rank_.checked_gemm({project(weights.parts[0], parts_[0].projected),
                        project(weights.parts[1], parts_[1].projected),
                        project(weights.parts[2], parts_[2].projected)});
    rank_.checked_gemm({{.input = normed, .weights = weights.gate, .output = gates_.first(tokens)},
                        project(weights.strength, strengths_),
                        project(weights.step, steps_)});
    update_state(plan, weights);
    return results_.first(tokens);
  }

  void keep(const StepPlan& plan) override {
    if (key_heads_.count == 0) return;
    for (const auto& [layer, weights] : layers_) update_state(plan, weights);
  }

 private:
  // The queries, the keys or the values, which follow each other in `in_proj_qkv` and in `conv1d`.
  struct Part {
    int first_channel = 0;
    int heads = 0;
    int head_dim = 0;
    Range own;  // This rank's channels, padded.
    StateInputs projected;
    Activations convolved;
  };

  struct Layer {
    std::array<Matrix, 3> parts;
    std::array<const float*, 3> taps{};
    Matrix gate;
    Matrix strength;
    Matrix step;
    const float* log_rates = nullptr;
    const float* step_biases = nullptr;
    kernels::Norm norm;
    int state_index = 0;
  };

  void update_state(const StepPlan& plan, const Layer& weights) const {
    const int tokens = plan.token_count();
    const int index = weights.state_index;
    const kernels::DeltaState state{shape_, key_heads_.count, rank_.cache->head_rows(index),
                                    plan.token_places(), plan.sequences()};
    const auto convolved = [&](int part, float length) {
      return kernels::ShortConv::Part{parts_[part].projected.of(index, tokens), weights.taps[part],
                                      parts_[part].convolved.first(tokens), length};
    };
    const float query_length = 1 / std::sqrt(static_cast<float>(spec_.key_dim));
    const kernels::ShortConv conv{{convolved(0, query_length), convolved(1, 1), convolved(2, 0)}, state};
    rank_.device->short_conv(conv);
    rank_.device->delta_rule({.queries = conv.parts[0].output,
                              .keys = conv.parts[1].output,
                              .values = conv.parts[2].output,
                              .gates = gates_.first(tokens),
                              .strengths = strengths_.of(index, tokens),
                              .steps = steps_.of(index, tokens),
                              .log_rates = weights.log_rates,
                              .step_biases = weights.step_biases,
                              .first_value_head = value_heads_.first,
                              .norm = weights.norm,
                              .state = state,
                              .output = results_.first(tokens)});
  }

  Part make_part(int first_channel, int heads, int head_dim, Range own_heads) const {
    const Range own = own_heads.times(padded(head_dim));
    return {first_channel, heads, head_dim, own, StateInputs(rank_, own.count), rank_.activations(own.count)};
  }

  int channels() const { return parts_[2].first_channel + spec_.value_heads * spec_.value_dim; }

  // A part's heads, in a tensor that has `each` elements for every channel.
  Dimension heads_of(const Part& part, int each) const {
    const int run = part.head_dim * each;
    const int stride = padded(part.head_dim) * each;
    const int first = part.first_channel * each;
    return {{.size = channels() * each,
             .run = run,
             .stride = stride,
             .from = first,
             .until = first + part.heads * run},
            part.heads * stride};
  }

  void add_layer(int index, const std::string& prefix) {
    WeightLoader& loader = rank_.loader;
    Layer layer{.state_index = static_cast<int>(layers_.size())};
    const std::vector<std::uint64_t> conv_shape{static_cast<std::uint64_t>(channels()), 1,
                                                static_cast<std::uint64_t>(spec_.taps)};
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      parts_[part].projected.add_layer();
      layer.parts[part] = loader.matrix(prefix + "in_proj_qkv", Use::projection, heads_of(parts_[part], 1),
                                        rank_.hidden(), {.rows = parts_[part].own});
      layer.taps[part] =
          loader.vector(prefix + "conv1d.weight", conv_shape, heads_of(parts_[part], spec_.taps),
                        parts_[part].own.times(spec_.taps));
    }
    const Dimension values = of_heads(spec_.value_heads, spec_.value_dim);
    layer.gate =
        loader.matrix(prefix + "in_proj_z", Use::projection, values, rank_.hidden(), {.rows = parts_[2].own});

    // A rank's heads need not fill whole panels, so every rank has these for all heads.
    const Dimension heads = padded_dimension(spec_.value_heads);
    const std::vector head_shape{static_cast<std::uint64_t>(spec_.value_heads)};
    layer.strength = loader.matrix(prefix + "in_proj_b", Use::value_projection, heads, rank_.hidden());
    layer.step = loader.matrix(prefix + "in_proj_a", Use::value_projection, heads, rank_.hidden());
    strengths_.add_layer();
    steps_.add_layer();
    layer.log_rates = loader.vector(prefix + "A_log", head_shape, heads);
    layer.step_biases = loader.vector(prefix + "dt_bias", head_shape, heads);
    layer.norm = loader.norm(prefix + "norm", spec_.value_dim);  // The family's only norm without an offset.
    layers_[index] = layer;
    outputs_[index] =
        loader.linear(prefix + "out_proj", rank_.hidden(), values, {.columns = parts_[2].own}, false);
  }

  const Rank& rank_;
  const DeltaNetSpec& spec_;
  kernels::DeltaShape shape_;
  Range key_heads_;
  Range value_heads_;
  std::array<Part, 3> parts_;
  Activations gates_;
  StateInputs strengths_;
  StateInputs steps_;
  Activations results_;
  std::map<int, Layer> layers_;
};

}  // namespace

std::unique_ptr<MixerLayers> make_delta_net(const Rank& rank) {
  return std::make_unique<DeltaNetLayers>(rank);
}

}  // namespace baton::model
