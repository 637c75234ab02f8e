// Stands in for a checkpoint, so that a shape can be benchmarked without its weights.
#pragma once

#include <cstddef>
#include <vector>

#include "model/checkpoint.hpp"
#include "model/spec.hpp"

namespace baton::model {

// Has every tensor, in the spec's type. Their values are random, of a size that keeps activations finite, and
// the same on every run.
class DummyTensors final : public TensorSource {
 public:
  explicit DummyTensors(const Spec& spec);

  Tensor find(const std::string& name, const std::vector<std::uint64_t>& shape) const override;
  void read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const override;

 private:
  kernels::Dtype dtype_;
  std::vector<std::byte> noise_;  // Every tensor repeats this, from a place of its own.
  std::vector<std::byte> ones_;   // But for the norms.
};

}  // namespace baton::model
