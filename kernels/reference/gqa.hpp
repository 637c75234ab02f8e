// The references of GQA's operations.
#pragma once

#include "kernels/ops/gqa.hpp"

namespace baton::kernels::reference {

void rope_and_store(const RopeAndStore& op, int token);
void gqa(const Gqa& op);

}  // namespace baton::kernels::reference
