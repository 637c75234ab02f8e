// NVML's header comes only with some toolkits, so the few declarations that we use are repeated here.
#include "actors/observe/monitor/gpu_readings.hpp"

#include <dlfcn.h>

namespace baton::monitor {
namespace {

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct Utilization {
  unsigned gpu;  // Both in percent.
  unsigned memory;
};

constexpr int die_sensor = 0;

// False if the library or the function is missing, or the call fails.
template <class... Arguments>
bool call(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* const function = library == nullptr ? nullptr : dlsym(library, name);
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

GpuReading read_gpu(void* gpu) {
  GpuReading reading;
  if (Memory memory{}; call("nvmlDeviceGetMemoryInfo", gpu, &memory)) {
    reading.memory_used_bytes = memory.used;
    reading.memory_bytes = memory.total;
  }
  if (Utilization use{}; call("nvmlDeviceGetUtilizationRates", gpu, &use))
    reading.utilization = use.gpu / 100.0;
  if (unsigned milliwatts = 0; call("nvmlDeviceGetPowerUsage", gpu, &milliwatts))
    reading.watts = milliwatts / 1000.0;
  if (unsigned celsius = 0; call("nvmlDeviceGetTemperature", gpu, die_sensor, &celsius))
    reading.celsius = celsius;
  return reading;
}

}  // namespace

std::vector<GpuReading> read_gpus(const std::vector<std::string>& uuids) {
  static const bool is_ready = call("nvmlInit_v2");
  unsigned count = 0;
  if (!is_ready || !call("nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<GpuReading> readings(uuids.empty() ? count : uuids.size());
  for (unsigned index = 0; index < readings.size(); ++index) {
    void* gpu = nullptr;
    const bool is_found = uuids.empty() ? call("nvmlDeviceGetHandleByIndex_v2", index, &gpu)
                                        : call("nvmlDeviceGetHandleByUUID", uuids[index].c_str(), &gpu);
    if (is_found) readings[index] = read_gpu(gpu);
  }
  return readings;
}

}  // namespace baton::monitor
