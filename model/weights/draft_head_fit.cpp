#include "model/weights/draft_head_fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "model/weights/formats_fit.hpp"
#include "model/weights/stored_scales.hpp"

namespace baton::model {
namespace {

void require_finite_tensor(const Checkpoint& checkpoint, const WantedTensor& wanted) {
  constexpr std::uint64_t piece_bytes = 1 << 20;
  const Checkpoint::Tensor tensor = checkpoint.find(wanted);
  const std::uint64_t bytes = wanted.elements() * stored_bytes(tensor.type);
  std::vector<std::byte> piece;
  for (std::uint64_t at = 0; at < bytes; at += piece_bytes) {
    piece.resize(std::min(piece_bytes, bytes - at));
    checkpoint.read(tensor, at, piece);
    require_finite(wanted.name, tensor.type, piece);
  }
}

// Throws what packing the head would throw. By then it would be too late to leave the head out, since the
// memory plan and the cache's layout count its layers.
void require_usable_head(const Spec& spec, const Checkpoint& checkpoint) {
  const std::string prefix = draft_head_prefix(spec);
  const WeightLayout layout = weight_layout(spec);
  std::vector<WantedTensor> tensors = layout.tensors();
  std::erase_if(tensors, [&](const WantedTensor& tensor) { return !tensor.name.starts_with(prefix); });
  for (const WantedTensor& tensor : tensors) checkpoint.find(tensor);
  if (spec.draft_head.is_checked) return;
  for (const WantedTensor& tensor : tensors) require_finite_tensor(checkpoint, tensor);
  for (const MatrixSource& source : layout.matrix_sources) {
    if (source.values.name.starts_with(prefix)) const StoredScales checked(checkpoint, source);
  }
}

}  // namespace

Spec fit_draft_head(const Spec& fitted, const Spec& declared, const Checkpoint& checkpoint,
                    std::vector<std::string>* warnings) {
  Spec spec = fitted;
  spec.parts = declared.parts;
  spec.draft_head = declared.draft_head;
  spec.formats = declared.formats;
  const std::string prefix = draft_head_prefix(spec);
  const auto is_of_head = [&](const std::string& name) { return name.starts_with(prefix); };
  if (std::ranges::none_of(checkpoint.names(), is_of_head)) return fitted;
  try {
    spec.formats = fit_formats(spec, checkpoint);
    // A GPU chooses the type of all its activations by whether any weight is quantized.
    if (spec.formats.has_any() != fitted.formats.has_any())
      throw std::runtime_error("the head is quantized, and the model is not");
    require_usable_head(spec, checkpoint);
  } catch (const std::runtime_error& error) {
    if (warnings != nullptr) warnings->push_back(draft_head_warning(error.what()));
    return fitted;
  }
  spec.draft_head.is_checked = true;
  return spec;
}

std::string draft_head_warning(std::string_view reason) {
  return fmt::format("the model's draft head is left out: {}", reason);
}

}  // namespace baton::model
