// Checks that together reach every kernel, at the head sizes of real models.
#pragma once

#include "kernels/check/check.hpp"

namespace baton::kernels {

struct UsualCheck {
  std::string title;
  KernelCheck check;
  Dtype operands;
};

std::vector<UsualCheck> usual_checks(const Device& device);

}  // namespace baton::kernels
