#include "tests/kernels/devices.hpp"

#include <cstdlib>
#include <string>

#include "kernels/cpu/device.hpp"
#include "kernels/gpu.hpp"

namespace baton::kernels::testing {
namespace {

void check_on(Device& device, const std::function<void(Device&)>& check) {
  const std::string numerics = device.numerics_id();
  CAPTURE(numerics);
  check(device);
}

}  // namespace

void for_each_device(const std::function<void(Device&)>& check) {
  const char* wanted = std::getenv("BATON_TEST_DEVICE");
  if (wanted != nullptr && std::string(wanted) == "cuda") {
    static Device* const gpu = make_cuda_device(0).release();  // CUDA may end before a static's destructor.
    return check_on(*gpu, check);
  }
  for (const cpu::SimdKernels* kernels : cpu::supported_kernels())
    check_on(*cpu::make_device(*kernels, 3), check);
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
