// The reference for MLA and for the indexer's top-k. Each call does one token.
#pragma once

#include "kernels/ops/mla.hpp"

namespace baton::kernels::reference {

void indexer_top_k(const IndexerTopK& op, int token);
void mla(const Mla& op, int token);

}  // namespace baton::kernels::reference
