// The angles of rotary position embedding.
#pragma once

#include <vector>

#include "model/spec.hpp"

namespace baton::model {

class Rope {
 public:
  // With blocks, a token that ends one gets the angles of the block's first token, and the others get zeros.
  Rope(int channels, double theta, const RopeScaling& scaling, int block_tokens = 1);

  // Appends channels / 2 cosines, then as many sines.
  void append_rotation(int position, std::vector<float>& rotations) const;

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
