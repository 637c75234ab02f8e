// The references of the operations on one token's row: the residual's norms, and activation functions.
#pragma once

#include "kernels/ops/activation.hpp"

namespace baton::kernels::reference {

void add_norm(const AddNorm& op, int token);
void activate(const Activate& op, int token);

}  // namespace baton::kernels::reference
