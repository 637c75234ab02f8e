#include "model/weights/whole_tensor.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace baton::model {

void require_finite(const std::string& tensor, Stored type, std::span<const std::byte> elements) {
  if (are_finite(type, elements)) return;
  throw std::runtime_error(
      fmt::format("tensor {} has a value that is not finite (a NaN or an infinity)", tensor));
}

WholeTensor::WholeTensor(const TensorSource& checkpoint, const WantedTensor& wanted,
                         const std::optional<StackRows>& stack)
    : columns_(wanted.shape.back()) {
  const TensorSource::Tensor tensor = checkpoint.find(wanted);
  type_ = tensor.type == Stored::u8 ? Stored::e8m0 : tensor.type;  // MXFP4's scales are often saved as bytes.
  element_bytes_ = stored_bytes(type_);
  bytes_.resize(wanted.elements() / (stack ? stack->matrices : 1) * element_bytes_);
  checkpoint.read(tensor, stack ? stack->matrix * bytes_.size() : 0, bytes_);
  require_finite(wanted.name, type_, bytes_);
}

}  // namespace baton::model
