// The reference for what goes into MLA's cache: RoPE, the compressor, and the stores of rows and index keys.
// Each call does one token.
#pragma once

#include "kernels/ops/mla.hpp"

namespace baton::kernels::reference {

void rope_heads(const RopeHeads& op, int token);
// A sequence's tokens must come in order.
void compress(const Compress& op, int token);
void store_rows(const StoreRows& op, int token);
void store_keys(const StoreKeys& op, int token);

}  // namespace baton::kernels::reference
