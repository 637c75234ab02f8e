// The reference for MoE routing, and for the sum of the experts' outputs. Each call does one token.
#pragma once

#include "kernels/ops/moe.hpp"

namespace baton::kernels::reference {

void route(const Route& op, int token);
// From `op.results` to `op.output`.
void combine_experts(const Moe& op, int token);

}  // namespace baton::kernels::reference
