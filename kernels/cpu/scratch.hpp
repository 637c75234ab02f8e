// Working memory of the CPU's kernels. It grows to what the largest step needs, and is then reused.
#pragma once

#include <cstddef>
#include <vector>

namespace baton::kernels::cpu {

class Scratch {
 public:
  // The earlier contents may be lost.
  float* floats(std::size_t count) {
    if (count > values_.size()) values_ = std::vector<float>(count);
    return values_.data();
  }

 private:
  std::vector<float> values_;
};

}  // namespace baton::kernels::cpu
