// The frequencies of RoPE (rotary position embedding), with Llama 3's or YaRN's scaling.
#pragma once

#include <vector>

#include "kernels/device.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

class Rope {
 public:
  // With `block_tokens` above 1, a token that ends a block gets the angles of the block's first token, and
  // the other tokens get zeros.
  explicit Rope(const RopeSpec& spec, int block_tokens = 1);

  int channels() const { return 2 * static_cast<int>(frequencies_.size()); }

  // The caller fills in the result's positions, tokens and table. This Rope must outlive the device's use of
  // the result.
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

// The indices of DeepSeek-V4's RoPE variants in ropes_of().
namespace compressed_ropes {
inline constexpr int window_only = 0;
inline constexpr int with_blocks = 1;
inline constexpr int short_blocks = 2;
inline constexpr int long_blocks = 3;
}  // namespace compressed_ropes

// In other models the first is for all attention, except in layers with a sliding window.
inline constexpr int sliding_rope = 1;

std::vector<Rope> ropes_of(const Spec& spec);

}  // namespace baton::model
