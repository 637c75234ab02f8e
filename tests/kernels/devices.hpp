// The devices to compare with the reference, and arrays in their memory.
#pragma once

#include <functional>
#include <vector>

#include "kernels/cpu/device.hpp"
#include "tests/kernels/arrays.hpp"

namespace baton::kernels::testing {

// Each vector width that this CPU has, in f32; or GPU 0, if BATON_TEST_DEVICE is "cuda".
void for_each_device(const std::function<void(Device&)>& check);

// Each that this CPU has, and AMX in software if the CPU has the rest of what the AMX kernels use. None if a
// GPU is under test.
void for_each_instruction_set(const std::function<void(const cpu::InstructionSet&)>& check);

// A device for each of those instruction sets that multiplies in bf16.
void for_each_bf16_device(const std::function<void(Device&)>& check);

Device& reference_device();

// Holds what `run` returns on each device to what it returns on the reference.
void check_against_reference(const std::function<std::vector<float>(Device&)>& run, double tolerance);

bool is_gpu(const Device& device);

struct DeviceArrays : check::DeviceArrays {
  using check::DeviceArrays::copy_of;
  using check::DeviceArrays::DeviceArrays;

  Activations copy_of(const Table& values, Dtype dtype = Dtype::f32) {
    return table(values.values, values.rows, values.width, dtype);
  }
};

}  // namespace baton::kernels::testing
