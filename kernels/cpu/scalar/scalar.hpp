// The scalar kernels: operations with too little arithmetic to be worth vectorising by hand. Each call does
// one token. Both the CPU device and the reference device use them.
#pragma once

#include "kernels/ops/hyper_connections.hpp"
#include "kernels/ops/mla.hpp"
#include "kernels/ops/moe.hpp"

namespace baton::kernels::scalar {

void make_rope_table(const RopeTable& op, int token);

void route(const Route& op, int token);

// What an RMS norm multiplies by, for `size` values that zeros may pad up to `width`.
float norm_factor(const float* values, int width, int size, float epsilon);

void rope_heads(const RopeHeads& op, int token);
void store_rows(const StoreRows& op, int token);
void store_keys(const StoreKeys& op, int token);
// The call for a sequence's first token in the step does the work for all of that sequence's tokens.
void compress(const Compress& op, int token);

void merge_hc_streams(const MergeHcStreams& op, int token);
void update_hc_streams(const UpdateHcStreams& op, int token);

}  // namespace baton::kernels::scalar
