// The plain twin of the sampler: it sorts the whole vocabulary.
#pragma once

#include <span>

#include "kernels/ops.hpp"

namespace baton::kernels::reference {

DrawResult draw(std::span<const float> logits, const DrawRequest& request);

}  // namespace baton::kernels::reference
