// The indexer top-k on a CPU. Each thread has one selector. It keeps only each token's best keys so far, so
// its memory does not grow with the context.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/simd.hpp"

namespace baton::kernels::cpu {

class TopKSelector {
 public:
  // The queries of this many tokens, 32 KiB each in DeepSeek-V4, stay in the L2 cache.
  static constexpr int most_tokens = 16;

  TopKSelector(const SimdKernels& kernels, const Arithmetic& arithmetic)
      : kernels_(kernels), arithmetic_(arithmetic) {}

  void pick(const IndexerTopK& op, int first_token, int tokens);

 private:
  struct Candidates {
    std::vector<std::uint64_t> ranks;
    std::uint32_t bar = 0;  // A later key has to score above this.

    void keep_best(int count);
  };

  void add_page(const IndexerTopK& op, int token, int page, Candidates& candidates) const;

  const SimdKernels& kernels_;
  const Arithmetic& arithmetic_;
  std::array<Candidates, most_tokens> candidates_;
};

}  // namespace baton::kernels::cpu
