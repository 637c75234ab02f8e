// The references of a gated delta net's operations. Each call does one token, and the tokens come in order.
#pragma once

#include "kernels/ops/delta_net.hpp"

namespace baton::kernels::reference {

void short_conv(const ShortConv& op, int token);
void delta_rule(const DeltaRule& op, int token);

}  // namespace baton::kernels::reference
