// Sampling on a CPU, in time linear in the vocabulary: top-k and top-p use selection, and never sort the
// vocabulary.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/simd.hpp"

namespace baton::kernels::cpu {

// Each thread has one sampler, which keeps its scratch memory from call to call.
class Sampler {
 public:
  explicit Sampler(const SimdKernels& kernels) : kernels_(kernels) {}

  // Overwrites the row of logits, which must be as wide as the padded vocabulary.
  SampleResult sample(const Sample& op, int row);

 private:
  void take(float* logits);
  int choose(const SampleRequest& request);
  double weigh(float scale);
  void select_likeliest(int count);
  void select_heavier_than(float weight);
  void keep_nucleus(double mass);
  double weigh_only_selected();
  double drop_lighter_than(float weight);
  double mass_of(std::span<const ScoredToken> tokens) const;
  int token_at(double mass) const;
  void add_logprobs(int top_tokens, SampleResult& result);

  const SimdKernels& kernels_;
  std::span<float> logits_;  // Padded.
  int vocab_size_ = 0;
  float highest_ = 0;
  std::vector<float> weights_;         // For each token; 1 for the likeliest.
  std::vector<double> run_weights_;    // The sum of each run of weights.
  std::vector<ScoredToken> selected_;  // Scores are logits.
};

}  // namespace baton::kernels::cpu
