// The CPU device on a chosen instruction set. `make_cpu_device` takes the best; tests try each.
#pragma once

#include <memory>

#include "kernels/cpu/simd.hpp"
#include "kernels/device.hpp"

namespace baton::kernels::cpu {

// The fastest that this CPU supports and gets right, or null if there is none.
const InstructionSet* best_instruction_set();

std::unique_ptr<Device> make_device(const InstructionSet& instructions, int threads, Precision precision);

}  // namespace baton::kernels::cpu
