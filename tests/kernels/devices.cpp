#include "tests/kernels/devices.hpp"

#include <cstdlib>
#include <set>
#include <string>

#include "kernels/gpu.hpp"
#include "tests/kernels/amx_emulator.hpp"

namespace baton::kernels::testing {
namespace {

bool tests_a_gpu() {
  const char* wanted = std::getenv("BATON_TEST_DEVICE");
  return wanted != nullptr && std::string(wanted) == "cuda";
}

void check_on(Device& device, const std::function<void(Device&)>& check) {
  const std::string numerics = device.numerics_id();
  CAPTURE(numerics);
  check(device);
}

}  // namespace

void for_each_device(const std::function<void(Device&)>& check) {
  if (tests_a_gpu()) {
    static Device* const gpu = make_cuda_device(0).release();  // CUDA may end before a static's destructor.
    return check_on(*gpu, check);
  }
  std::set<const cpu::SimdKernels*> seen;
  for (const cpu::InstructionSet& instructions : cpu::instruction_sets()) {
    if (instructions.is_supported && seen.insert(instructions.kernels).second)
      check_on(*cpu::make_device(instructions, 3, Precision::f32), check);
  }
}

void for_each_instruction_set(const std::function<void(const cpu::InstructionSet&)>& check) {
  if (tests_a_gpu()) return;
  const std::vector<cpu::InstructionSet>& sets = cpu::instruction_sets();
  const auto is_avx512_bf16 = [](const cpu::InstructionSet& each) {
    return each.is_supported && std::string(each.title) == "AVX-512 BF16";
  };
  for (const cpu::InstructionSet& instructions : sets) {
    const std::string title = instructions.title;
    CAPTURE(title);
    if (instructions.is_supported) {
      check(instructions);
    } else if (title == "AMX" && std::ranges::any_of(sets, is_avx512_bf16)) {
      const AmxEmulator emulator;
      check(instructions);
    }
  }
}

void for_each_bf16_device(const std::function<void(Device&)>& check) {
  for_each_instruction_set([&](const cpu::InstructionSet& instructions) {
    const auto device = cpu::make_device(instructions, 3, Precision::fastest);
    if (device->rounds_inputs_to(Dtype::bf16) == Dtype::bf16) check_on(*device, check);
  });
}

Device& reference_device() {
  static const auto device = make_reference_device();
  return *device;
}

void check_against_reference(const std::function<std::vector<float>(Device&)>& run, double tolerance) {
  const std::vector<float> expected = run(reference_device());
  for_each_device([&](Device& device) { check_close(run(device), expected, tolerance); });
}

bool is_gpu(const Device& device) {
  return device.numerics_id().starts_with("cuda");
}

}  // namespace baton::kernels::testing
