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

std::size_t offset_in(const Activations& table, std::size_t index) {
  return index / table.width * table.width * sizeof(float) + index % table.width * element_bytes(table.dtype);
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

Activations DeviceArrays::copy_of(const Table& table, Dtype dtype) {
  Activations copy{nullptr, table.rows, table.width, dtype};
  std::vector<std::byte> bytes(table.values.size() * sizeof(float), std::byte{0xff});
  for (std::size_t index = 0; index < table.values.size(); ++index) {
    store_element(dtype, table.values[index], &bytes[offset_in(copy, index)]);
  }
  copy.data = reinterpret_cast<float*>(copy_of(bytes));
  return copy;
}

std::vector<float> DeviceArrays::read(const Activations& table) {
  const std::vector<float> stored = read(table.data, table.values().size());
  const auto* bytes = reinterpret_cast<const std::byte*>(stored.data());
  std::vector<float> values(stored.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = load_element(table.dtype, bytes + offset_in(table, index));
  }
  return values;
}

}  // namespace baton::kernels::testing
