// The angles of rotary position embedding.
#pragma once

#include <vector>

#include "model/spec.hpp"

namespace baton::model {

class Rope {
 public:
  explicit Rope(const Spec& spec);

  // Appends head_dim / 2 cosines, then as many sines.
  void append_rotation(int position, std::vector<float>& rotations) const;

 private:
  std::vector<float> frequencies_;
};

}  // namespace baton::model
