// Runs the CPU's GEMMs on the thread pool. It puts their inputs in the form that the arithmetic takes, cuts
// them into tasks, and tells each task which weights to prefetch.
#pragma once

#include <unordered_map>
#include <vector>

#include "kernels/cpu/expert_groups.hpp"
#include "kernels/cpu/scratch.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace baton::kernels::cpu {

class GemmRunner {
 public:
  GemmRunner(const SimdKernels& kernels, const Arithmetic& arithmetic, ThreadPool& pool)
      : kernels_(kernels), arithmetic_(arithmetic), pool_(pool) {}

  void gemm(std::span<const Gemm> ops);
  void mlp(Gemm gate_up, Gemm down);
  // Leaves each choice's result in `op.results`.
  void experts(const Moe& op);

 private:
  class Batch;

  OutputForm form_for(const Matrix& weights) const {
    return {arithmetic_.for_type(weights.dtype).inputs, weights.dtype};
  }
  Activations room_for_operand(const Activations& input, const Matrix& weights, std::size_t slot);
  Activations operand(const Activations& input, const Matrix& weights, std::size_t slot);
  void run(std::span<const Gemm> ops, OutputForm output_form);
  const Matrix* remember_order(const Batch& batch);
  void run_experts(const Gemm& all, int expert_rows, int outputs_per_input, OutputForm output_form);

  const SimdKernels& kernels_;
  const Arithmetic& arithmetic_;
  ThreadPool& pool_;
  ExpertGroups groups_;
  std::vector<Gemm> ops_;
  std::vector<Scratch> operands_;
  // By a batch's first weights: each thread's first strip in the batch that followed it.
  std::unordered_map<const std::byte*, std::vector<Matrix>> successors_;
  Matrix* last_successors_ = nullptr;
};

}  // namespace baton::kernels::cpu
