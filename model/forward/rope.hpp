// The angles of rotary position embedding.
#pragma once

#include <vector>

#include "kernels/device.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

class Rope {
 public:
  // With blocks, a token that ends one gets the angles of the block's first token, and the others get zeros.
  Rope(int channels, double theta, const RopeScaling& scaling, int block_tokens = 1);

  // Leaves out the tokens and the table. The rope must outlive the device's use of it.
  kernels::RopeTable place(kernels::Device& device) const {
    return {.frequencies = device.place(frequencies_),
            .pairs = static_cast<int>(frequencies_.size()),
            .magnitude = magnitude_,
            .block_tokens = block_tokens_};
  }

 private:
  std::vector<float> frequencies_;
  float magnitude_ = 1;
  int block_tokens_;
};

// DeepSeek-V4's ropes, in order. Other models have one.
namespace compressed_ropes {
inline constexpr int window_only = 0;
inline constexpr int with_blocks = 1;
inline constexpr int short_blocks = 2;
inline constexpr int long_blocks = 3;
}  // namespace compressed_ropes

std::vector<Rope> ropes_of(const Spec& spec);

}  // namespace baton::model
