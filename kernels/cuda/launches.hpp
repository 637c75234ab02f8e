// Each of these queues one operation's kernels. kernels/ops.hpp defines what they compute.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/cuda/runtime.hpp"
#include "kernels/expert_ops.hpp"
#include "kernels/latent_ops.hpp"
#include "kernels/overflow_op.hpp"
#include "kernels/steer_op.hpp"
#include "kernels/strand_ops.hpp"

namespace baton::kernels::cuda {

// Device memory that one operation at a time may use as it likes.
using Scratch = std::span<std::byte>;

// ---- rows.cu

void launch_embed(cudaStream_t stream, const Embed& op);
void launch_copy_rows(cudaStream_t stream, const CopyRows& op);
void launch_add_norm(cudaStream_t stream, const AddNorm& op);
void launch_rotate_and_store(cudaStream_t stream, const RotateAndStore& op);

// ---- products.cu

// Up to this many tokens, a product is bound by memory even without tensor cores.
inline constexpr int thin_product_tokens = 4;
inline constexpr std::size_t thin_products_at_once = 3;

// With their bias and gate, in one kernel. All have weights of one type.
void launch_thin_products(cudaStream_t stream, std::span<const Matmul> ops);

// Finish what cuBLASLt began. `products` is [tokens][the weights' rows], of the output's type.
void launch_add_bias(cudaStream_t stream, const Matmul& op);
void launch_gate(cudaStream_t stream, const Matmul& op, const std::byte* products);

// ---- mixed_products.cu: for weights of any type, whatever the input's.

void launch_mixed_products(cudaStream_t stream, const GroupedMatmul& op);
// Both of each expert's, once `grouping` is filled.
void launch_expert_products(cudaStream_t stream, const Experts& op);

// ---- experts.cu

void launch_route(cudaStream_t stream, const Route& op);
void launch_experts(cudaStream_t stream, const Experts& op);

// ---- latent_rows.cu, indexer.cu and latent_attention.cu

void launch_turn_heads(cudaStream_t stream, const TurnHeads& op);
void launch_store_rows(cudaStream_t stream, const StoreRows& op);
void launch_store_keys(cudaStream_t stream, const StoreKeys& op);
void launch_compress(cudaStream_t stream, const Compress& op);
void launch_pick_rows(cudaStream_t stream, const PickRows& op, Scratch scratch);
void launch_latent_attention(cudaStream_t stream, const LatentAttention& op);

// ---- strands.cu

void launch_merge_strands(cudaStream_t stream, const MergeStrands& op);
void launch_update_strands(cudaStream_t stream, const UpdateStrands& op);

// ---- attention.cu and plain_attention.cu

// Enough to fill a tile even when no two heads share their KV.
inline constexpr int query_block_tokens = 128;

bool fits_tensor_cores(const PagedKv& cache);
void launch_attention(cudaStream_t stream, const Attention& op, Scratch scratch);
void launch_plain_attention(cudaStream_t stream, const Attention& op);

// ---- draw.cu

void launch_steer(cudaStream_t stream, const Steer& op);
void launch_draw(cudaStream_t stream, const Draw& op, Scratch scratch);
void launch_mark_overflows(cudaStream_t stream, const MarkOverflows& op);

// ---- copies.cu

// Writes the matrix row by row.
void launch_unpack(cudaStream_t stream, const Matrix& packed, std::byte* rows);

// All three are multiples of 16.
struct Copy {
  std::byte* source;
  std::byte* target;
  std::size_t bytes;
};

// One block makes each. `copies` is pinned memory.
void launch_copies(cudaStream_t stream, std::span<const Copy> copies);

}  // namespace baton::kernels::cuda
