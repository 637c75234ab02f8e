// Stands in for the driver's NVML: two GPUs, of which the second cannot tell its power.
#include <array>
#include <string_view>

namespace {

constexpr int not_supported = 3;
std::array<unsigned, 2> gpus{0, 1};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = gpus.size();
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned** gpu) {
  *gpu = &gpus.at(index);
  return 0;
}

// The emulator's GPU 0 is the second here.
int nvmlDeviceGetHandleByUUID(const char* uuid, unsigned** gpu) {
  *gpu = &gpus[1];
  return std::string_view(uuid) == "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0" ? 0 : not_supported;
}

int nvmlDeviceGetMemoryInfo(const unsigned*, std::array<unsigned long long, 3>* total_free_used) {
  *total_free_used = {80'000'000'000, 20'000'000'000, 60'000'000'000};
  return 0;
}

int nvmlDeviceGetUtilizationRates(const unsigned*, std::array<unsigned, 2>* gpu_and_memory) {
  *gpu_and_memory = {75, 40};
  return 0;
}

int nvmlDeviceGetPowerUsage(const unsigned* gpu, unsigned* milliwatts) {
  *milliwatts = 350'500;
  return *gpu == 0 ? 0 : not_supported;
}

int nvmlDeviceGetTemperature(const unsigned* gpu, int, unsigned* celsius) {
  *celsius = 60 + *gpu;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
