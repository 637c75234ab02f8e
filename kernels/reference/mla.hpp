// The plain twins of the indexer and of latent attention, for one token.
#pragma once

#include "kernels/ops/mla.hpp"

namespace baton::kernels::reference {

void indexer_top_k(const IndexerTopK& op, int token);
void mla(const Mla& op, int token);

}  // namespace baton::kernels::reference
