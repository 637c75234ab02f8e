// Working memory of the CPU's kernels. It grows to what the largest step needs, and is then reused.
#pragma once

#include <cstddef>
#include <vector>

#include "kernels/cpu/tile_gemm.hpp"

namespace baton::kernels::cpu {

class Scratch {
 public:
  // The memory starts on a cache line. The earlier contents may be lost.
  float* floats(std::size_t count) {
    const std::size_t strips = count / strip_rows + 1;
    if (strips > values_.size()) values_ = std::vector<StripSums>(strips);
    return values_.front().data();
  }

 private:
  std::vector<StripSums> values_;
};

}  // namespace baton::kernels::cpu
