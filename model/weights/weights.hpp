// A model's weights, packed once for each host into shared memory that every rank maps.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "kernels/mapping.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

// The size of what `pack_weights` makes, if the checkpoint's matrices are of `spec.weight_dtype`.
std::size_t packed_weight_bytes(const Spec& spec);

// Packs the folder's safetensors, for every TP size at once, into a sealed memfd. The caller owns the
// descriptor, which is close-on-exec. Throws std::runtime_error for a checkpoint that is damaged, holds a NaN
// or an infinity, or does not match its config.json. The threads that it uses have ended when it returns.
int pack_weights(const std::filesystem::path& folder, const Spec& spec);

// Like pack_weights(), with random weights.
int pack_dummy_weights(const Spec& spec);

class Weights {
 public:
  // Maps what `pack_weights` made. The descriptor stays the caller's, and may be closed afterwards.
  explicit Weights(int fd);

  const Spec& spec() const { return spec_; }
  // Laid out as weight_layout() says.
  const std::byte* image() const { return mapping_.get(); }

  // All the tensors, as packed.
  std::span<const std::byte> tensor_bytes() const;

 private:
  Spec spec_;
  std::size_t bytes_;
  kernels::Mapping mapping_;
};

}  // namespace baton::model
