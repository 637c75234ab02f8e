// The reference for hyper-connections. Each call does one token.
#pragma once

#include "kernels/ops/hyper_connections.hpp"

namespace baton::kernels::reference {

void merge_hc_streams(const MergeHcStreams& op, int token);
void update_hc_streams(const UpdateHcStreams& op, int token);

}  // namespace baton::kernels::reference
