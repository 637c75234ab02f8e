// A small tensor of a checkpoint, read into memory.
#pragma once

#include "model/weights/weight_layout.hpp"

namespace baton::model {

// Throws std::runtime_error, naming the tensor, for a NaN or an infinity.
void require_finite(const std::string& tensor, Stored type, std::span<const std::byte> elements);

// Of a stack it holds only one matrix. Its values are finite.
class WholeTensor {
 public:
  WholeTensor() = default;
  WholeTensor(const TensorSource& checkpoint, const WantedTensor& wanted,
              const std::optional<StackRows>& stack);

  Stored type() const { return type_; }
  const std::byte* element(int row, int column) const {
    return &bytes_[(row * columns_ + column) * element_bytes_];
  }
  float at(int row, int column) const { return load_stored(type_, element(row, column)); }

 private:
  std::size_t columns_ = 0;
  Stored type_ = Stored::f32;
  std::size_t element_bytes_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace baton::model
