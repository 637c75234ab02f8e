#include "model/weights/kv_scales.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "model/weights/weight_layout.hpp"

namespace baton::model {
namespace {

// No real model comes near these bounds. Within them, a scale times any other factor stays finite.
constexpr double least_kv_bound = 0x1p-40;
constexpr double greatest_kv_bound = 0x1p60;

float scale_for_bound(double bound) {
  const auto limited = static_cast<float>(std::clamp(bound, least_kv_bound, greatest_kv_bound));
  return kernels::power_of_two(kernels::fp8_scale_for(limited));
}

class KvBounds {
 public:
  KvBounds(const Spec& spec, const AttentionSpec& shape, const std::byte* image)
      : spec_(spec), shape_(shape) {
    const WeightLayout layout = weight_layout(spec);
    for (const MatrixSource& source : layout.matrix_sources)
      matrices_[source.module + ".weight"] = source.slot.in(image);
    for (const VectorSource& source : layout.vector_sources)
      vectors_[source.values.name] = reinterpret_cast<const float*>(image + source.offset);
  }

  // RoPE pairs channel i with channel i + half, and keeps the length of that pair, but for YaRN's magnitude.
  double of_keys(const std::string& layer, int head) const {
    const std::vector<double> bounds =
        spec_.gqa.qk_norm ? after_key_norm(layer) : after_projection(layer, "k_proj", head);
    const auto* yarn = std::get_if<YarnScaling>(&shape_.rope.scaling);
    const double magnitude = yarn != nullptr ? yarn->magnitude : 1;
    const int half = shape_.rope.channels / 2;
    double largest = std::ranges::max(bounds);
    for (int channel = 0; channel < half; ++channel) {
      const double low = bounds[channel];
      const double high = bounds[half + channel];
      largest = std::max(largest, magnitude * std::sqrt(low * low + high * high));
    }
    return largest;
  }

  double of_values(const std::string& layer, int head) const {
    if (spec_.gqa.value_norm) return std::sqrt(shape_.head_dim);
    return std::ranges::max(after_projection(layer, "v_proj", head));
  }

 private:
  // Before its weights are applied, a normalized vector of n channels has a length of at most sqrt(n).
  std::vector<double> after_key_norm(const std::string& layer) const {
    const float* gains = vectors_.at(layer + "self_attn.k_norm.weight");
    std::vector<double> bounds(shape_.head_dim);
    for (int channel = 0; channel < shape_.head_dim; ++channel)
      bounds[channel] = std::sqrt(shape_.head_dim) * std::abs(gains[channel]);
    return bounds;
  }

  // A dot product is at most the product of the two lengths.
  std::vector<double> after_projection(const std::string& layer, const char* projection, int head) const {
    const std::string module = layer + "self_attn." + projection;
    const kernels::Matrix& weights = matrices_.at(module + ".weight");
    const float* gains = vectors_.at(layer + "input_layernorm.weight");
    const float* bias = spec_.gqa.qkv_bias ? vectors_.at(module + ".bias") : nullptr;
    std::vector<double> bounds(shape_.head_dim);
    std::vector<float> values(weights.columns);
    for (int channel = 0; channel < shape_.head_dim; ++channel) {
      const int row = head * kernels::padded(shape_.head_dim) + channel;
      weights.read_row(row, values);
      double squares = 0;
      for (int column = 0; column < spec_.hidden_size; ++column) {
        const double weight = double{values[column]} * gains[column];
        squares += weight * weight;
      }
      bounds[channel] = std::sqrt(squares * spec_.hidden_size) + (bias != nullptr ? std::abs(bias[row]) : 0);
    }
    return bounds;
  }

  const Spec& spec_;
  const AttentionSpec& shape_;
  std::map<std::string, kernels::Matrix> matrices_;
  std::map<std::string, const float*> vectors_;
};

}  // namespace

std::vector<float> fp8_kv_scales(const Spec& spec, const std::byte* image, Mixer mixer, Range kv_heads) {
  const KvBounds bounds(spec, spec.attention_of(mixer), image);
  std::vector<float> scales;
  for (const int layer : spec.layers_with(mixer)) {
    if (spec.parts[layer].shares) continue;
    const std::string prefix = layer_prefix(spec, layer);
    for (int head = kv_heads.first; head < kv_heads.end(); ++head) {
      scales.push_back(scale_for_bound(bounds.of_keys(prefix, head)));
      scales.push_back(scale_for_bound(bounds.of_values(prefix, head)));
    }
  }
  return scales;
}

}  // namespace baton::model
