#include "model/weights/dummy_tensors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

namespace baton::model {
namespace {

using Bytes = std::vector<std::byte>;

// A prime, so that no two rows of a matrix start at the same place in the noise.
constexpr std::size_t noise_elements = 1'000'003;

// The patterns are in the order of `Stored`. After them come these constants, each as an f32 and then as a
// bf16.
enum Constant : std::uint8_t { one, e4m3_scale, int8_scale, global_factor, global_divisor };
constexpr std::size_t first_constant = static_cast<std::size_t>(Stored::u8) + 1;

// Random E2M1 codes have the RMS of uniform noise up to this bound. E4M3 noise gets the same bound, and
// int4 has nearly the same, so one scale suits all three.
constexpr float packed_bound = 5;

template <class Draw>
Bytes noise(std::size_t element_bytes, Draw draw) {
  std::mt19937 random(1);
  Bytes bytes(noise_elements * element_bytes);
  for (std::size_t offset = 0; offset < bytes.size(); offset += element_bytes) draw(random, &bytes[offset]);
  return bytes;
}

Bytes floats(kernels::Dtype dtype, float bound) {
  return noise(kernels::element_bytes(dtype), [=](std::mt19937& random, std::byte* element) {
    kernels::store_element(dtype, std::uniform_real_distribution(-bound, bound)(random), element);
  });
}

Bytes integers(Stored type, int end) {
  return noise(stored_bytes(type), [=](std::mt19937& random, std::byte* element) {
    const std::uint64_t value = random() % end;
    std::memcpy(element, &value, stored_bytes(type));
  });
}

// A norm's weight, or another vector that multiplies activations.
bool is_gain(const WantedTensor& tensor) {
  constexpr std::array endings{".weight", ".scale", "layer_scalar", "per_expert_scale"};
  return tensor.shape.size() == 1 &&
         std::ranges::any_of(endings, [&](const char* ending) { return tensor.name.ends_with(ending); });
}

}  // namespace

DummyTensors::DummyTensors(const Spec& spec) : formats_(spec.formats) {
  const float bound = std::sqrt(3.0F / static_cast<float>(spec.hidden_size));
  const int experts = std::max(spec.moe.rule.experts, 1);
  patterns_ = {floats(kernels::Dtype::f32, bound),
               floats(kernels::Dtype::bf16, bound),
               floats(kernels::Dtype::f16, bound),
               floats(kernels::Dtype::fp8, packed_bound),
               Bytes{static_cast<std::byte>(127 + std::lround(std::log2(bound / packed_bound)))},
               integers(Stored::i8, 256),
               integers(Stored::i32, experts),
               integers(Stored::i64, experts),
               integers(Stored::u8, 256)};
  const float scale = bound / packed_bound;
  // NVFP4's own scales are E4M3 noise, whose RMS is about 3.
  for (const float value : {1.0F, scale, bound / 128, scale / 3, 3 / scale}) {
    for (const kernels::Dtype dtype : {kernels::Dtype::f32, kernels::Dtype::bf16})
      kernels::store_element(dtype, value, patterns_.emplace_back(kernels::element_bytes(dtype)).data());
  }
}

TensorSource::Tensor DummyTensors::find(const WantedTensor& wanted) const {
  const Stored usual =
      std::ranges::count(wanted.types, Stored::e8m0) > 0 ? Stored::e8m0 : wanted.types.front();
  const Stored type = is_gain(wanted) ? Stored::f32 : usual;
  const std::size_t start = std::hash<std::string>()(wanted.name) % noise_elements;
  return {type, pattern_for(wanted, type), start * stored_bytes(type)};
}

std::size_t DummyTensors::pattern_for(const WantedTensor& wanted, Stored type) const {
  const std::string_view name = wanted.name;
  const auto constant = [&](Constant which) {
    return first_constant + std::size_t{2} * which + (type == Stored::bf16 ? 1 : 0);
  };
  if (is_gain(wanted)) return constant(one);
  if (name.ends_with(".weight_scale_2")) return constant(global_factor);
  if (name.ends_with(".weight_global_scale")) return constant(global_divisor);
  if (name.ends_with(".weight_scale") && (type == Stored::f32 || type == Stored::bf16))
    return constant(formats_.of(name.substr(0, name.rfind('.'))).codes == Codes::int8 ? int8_scale
                                                                                      : e4m3_scale);
  const bool is_bytes = name.ends_with(".weight_packed") || name.ends_with(".weight_zero_point");
  return static_cast<std::size_t>(is_bytes ? Stored::u8 : type);
}

void DummyTensors::read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const {
  const Bytes& pattern = patterns_[tensor.file];
  for (std::size_t start = (tensor.offset + offset) % pattern.size(); !bytes.empty(); start = 0) {
    const std::size_t count = std::min(bytes.size(), pattern.size() - start);
    std::copy_n(&pattern[start], count, bytes.begin());
    bytes = bytes.subspan(count);
  }
}

}  // namespace baton::model
