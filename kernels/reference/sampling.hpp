// The plain twin of the sampler: it sorts the whole vocabulary.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels::reference {

SampleResult sample(const Sample& op, int row);

}  // namespace baton::kernels::reference
