// Stands in for a checkpoint, so that a shape can be benchmarked without its weights.
#pragma once

#include <cstddef>
#include <vector>

#include "model/spec/spec.hpp"
#include "model/weights/checkpoint.hpp"

namespace baton::model {

// Has every tensor, in its usual type. Their values are random, of a size that keeps activations finite, and
// the same on every run.
class DummyTensors final : public TensorSource {
 public:
  explicit DummyTensors(const Spec& spec);

  Tensor find(const WantedTensor& wanted) const override;
  void read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const override;

 private:
  std::size_t pattern_for(const WantedTensor& wanted, Stored type) const;

  WeightFormats formats_;
  // Every tensor repeats its type's pattern, starting from a place of its own.
  std::vector<std::vector<std::byte>> patterns_;
};

}  // namespace baton::model
