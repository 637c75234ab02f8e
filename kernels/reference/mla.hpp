// The plain twins of the indexer and of latent attention, for one token.
#pragma once

#include "kernels/ops/mla.hpp"

namespace baton::kernels::reference {

void pick_rows(const PickRows& op, int token);
void latent_attention(const LatentAttention& op, int token);

}  // namespace baton::kernels::reference
