// The CPU device on a chosen instruction set. `make_cpu_device` takes the best; tests try each.
#pragma once

#include <memory>

#include "kernels/cpu/simd.hpp"
#include "kernels/device.hpp"

namespace baton::kernels::cpu {

std::unique_ptr<Device> make_device(const SimdKernels& kernels, int threads);

}  // namespace baton::kernels::cpu
