// Copies a checkpoint's tensors to their places in the packed image, which starts out as zeros. No two
// sources write the same bytes of the image, so threads may pack sources in parallel.
#pragma once

#include "model/weights/weight_layout.hpp"

namespace baton::model {

void pack_vector(const TensorSource& checkpoint, const VectorSource& source, std::byte* image);
void pack_matrix(const TensorSource& checkpoint, const MatrixSource& source, std::byte* image);

}  // namespace baton::model
