#include "model/dummy_tensors.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace baton::model {
namespace {

// A prime, so that no two rows of a matrix start at the same place in it.
constexpr std::size_t noise_elements = 1'000'003;
constexpr std::size_t noise_file = 0;
constexpr std::size_t ones_file = 1;

}  // namespace

DummyTensors::DummyTensors(const Spec& spec) : dtype_(spec.weight_dtype) {
  const std::size_t size = kernels::element_bytes(dtype_);
  const float bound = std::sqrt(3.0F / static_cast<float>(spec.hidden_size));
  std::mt19937 random(1);
  noise_.resize(noise_elements * size);
  for (std::size_t offset = 0; offset < noise_.size(); offset += size) {
    kernels::store_element(dtype_, std::uniform_real_distribution(-bound, bound)(random), &noise_[offset]);
  }
  ones_.resize(size);
  kernels::store_element(dtype_, 1, ones_.data());
}

TensorSource::Tensor DummyTensors::find(const std::string& name, const std::vector<std::uint64_t>&) const {
  const std::size_t start = std::hash<std::string>()(name) % noise_elements;
  return {dtype_, name.ends_with("norm.weight") ? ones_file : noise_file,
          start * kernels::element_bytes(dtype_)};
}

void DummyTensors::read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const {
  const std::span<const std::byte> pattern = tensor.file == ones_file ? ones_ : noise_;
  for (std::size_t start = (tensor.offset + offset) % pattern.size(); !bytes.empty(); start = 0) {
    const std::size_t count = std::min(bytes.size(), pattern.size() - start);
    std::copy_n(&pattern[start], count, bytes.begin());
    bytes = bytes.subspan(count);
  }
}

}  // namespace baton::model
