#include <algorithm>
#include <cmath>

#include "kernels/cpu/scalar/scalar.hpp"

namespace baton::kernels::scalar {

void make_rope_table(const RopeTable& op, int token) {
  float* cosines = op.cosines(token);
  std::fill_n(cosines, 2 * op.pairs, 0.0F);
  for (int pair = 0; op.has_angles(token) && pair < op.pairs; ++pair) {
    cosines[pair] = std::cos(op.angle(token, pair)) * op.magnitude;
    cosines[op.pairs + pair] = std::sin(op.angle(token, pair)) * op.magnitude;
  }
}

}  // namespace baton::kernels::scalar
