// Each of these queues one operation's kernels. kernels/ops.hpp defines what they compute.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/cuda/runtime.hpp"
#include "kernels/ops.hpp"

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

// ---- attention.cu and plain_attention.cu

// Enough to fill a tile even when no two heads share their KV.
inline constexpr int query_block_tokens = 128;

bool fits_tensor_cores(const PagedKv& cache);
void launch_attention(cudaStream_t stream, const Attention& op, Scratch scratch);
void launch_plain_attention(cudaStream_t stream, const Attention& op);

// ---- draw.cu

void launch_draw(cudaStream_t stream, const Draw& op, Scratch scratch);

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
