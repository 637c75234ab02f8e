// A dry run counts a step's launches at a model's real size, and computes almost nothing. Memory is only
// address space, weights are never copied, and of a large grid only a sample of blocks runs, the last one
// among them.
//
// Each launch adds a line to the file that EMULATED_DRY_RUN names, with tabs between: the kernel's offset in
// this module or "cuBLASLt"; its blocks; those of them that have work; the most that the work allows; the
// bytes that they stream; the bytes needed; and the arithmetic operations.
#pragma once

#include <functional>

#include "kernels/cuda/launches.hpp"

namespace baton::emulator {

using kernels::cuda::LaunchShape;

bool is_dry_run();

// What kernels have loaded through asynchronous copies, or from the KV cache.
inline double streamed_bytes = 0;

// The least that an operation takes. All are 0 for the kernels that stream nothing.
struct Need {
  double bytes = 0;
  double flops = 0;
  double most_blocks = 0;    // With the smallest tiles or segments.
  bool is_done = false;      // No block has to run.
  bool makes_table = false;  // That later kernels read, so it runs each time.
};

Need need_of_op(const kernels::cuda::Gemms& gemms);
Need need_of_op(const kernels::Gqa& op);
Need need_of_op(const kernels::Mla& op);
Need need_of_op(const kernels::DeltaRule& op);
Need need_of_op(const kernels::IndexerTopK& op, const kernels::cuda::IndexTurn& turn);
// Also fills in choices that are spread evenly, since the router's weights are all zeros.
Need need_of_op(const kernels::Route& op);

Need need_of_op(const kernels::Moe& op, const kernels::cuda::TokenTile* tiles);

// Of a kernel with these arguments.
template <class Op, class Second = int, class... Others>
Need need_of(const Op& op, const Second& second = {}, const Others&...) {
  if constexpr (requires { need_of_op(op, second); }) return need_of_op(op, second);
  if constexpr (requires { need_of_op(op); }) return need_of_op(op);
  return {};
}

void count_launch(void* kernel, const LaunchShape& shape, Need need, const std::function<void()>& thread);
void count_library_call(Need need);

}  // namespace baton::emulator
