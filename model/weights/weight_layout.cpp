#include "model/weights/weight_layout.hpp"

#include <set>

namespace baton::model {

std::vector<WantedTensor> WeightLayout::tensors() const {
  std::vector<WantedTensor> all;
  std::set<std::string> names;
  const auto add = [&](const WantedTensor& tensor) {
    if (names.insert(tensor.name).second) all.push_back(tensor);
  };
  for (const MatrixSource& source : matrix_sources) {
    add(source.values);
    if (source.scales) add(*source.scales);
    if (source.zero_points) add(*source.zero_points);
    if (source.global_scale) add(*source.global_scale);
  }
  for (const VectorSource& source : vector_sources) add(source.values);
  return all;
}

std::uint64_t WeightLayout::checkpoint_bytes() const {
  std::uint64_t total = 0;
  for (const WantedTensor& tensor : tensors())
    total += tensor.elements() * stored_bytes(tensor.types.front());
  return total;
}

WeightLayout untied_layout(Spec spec) {
  spec.tied_embeddings = spec.has_only_head = false;
  return weight_layout(spec);
}

}  // namespace baton::model
