#include "actors/node/plan/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroup and of its ancestors. The cgroup's line reads "0::/some/path" under
// cgroup v2, where `controller` is empty, and "4:memory:/some/path" under v1.
std::vector<fs::path> cgroup_folders(const std::string& controller) {
  const std::string mark = ":" + controller + ":";
  fs::path cgroup = "/";
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (const auto at = line.find(mark); at != std::string::npos) cgroup = line.substr(at + mark.size());
  }
  std::vector<fs::path> folders;
  for (;; cgroup = cgroup.parent_path()) {
    folders.push_back(fs::path("/sys/fs/cgroup") / controller / cgroup.relative_path());
    if (!cgroup.has_relative_path()) return folders;
  }
}

// Where there is no limit, the file holds "max", which fails to parse as a number and so is skipped.
void apply_cgroup_limits(Host& host) {
  const auto limit_memory = [&](const fs::path& file) {
    if (std::uint64_t bytes = 0; std::ifstream(file) >> bytes)
      host.memory_bytes = std::min(host.memory_bytes, bytes);
  };
  for (const fs::path& folder : cgroup_folders("memory")) limit_memory(folder / "memory.limit_in_bytes");
  for (const fs::path& folder : cgroup_folders("")) {
    limit_memory(folder / "memory.max");
    if (int quota = 0, period = 0; std::ifstream(folder / "cpu.max") >> quota >> period) {
      host.cores = std::clamp(quota / period, 1, host.cores);
    }
  }
}

void name_cores(Host& host, const cpu_set_t& allowed) {
  std::vector<int> numbers;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) numbers.push_back(core);
  }
  if (!numbers.empty()) host.core_numbers = numbers;
  std::string boot_id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id;
  host.machine = std::hash<std::string>()(boot_id);
}

void add_gpus(Host& host) {
  try {
    host.gpus = kernels::find_gpus();
  } catch (const std::runtime_error& error) {
    host.why_no_gpu = error.what();
  }
}

}  // namespace

Host this_host(const config::Config& config) {
  cpu_set_t allowed{};
  Host host{.memory_bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
            .cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1};
  name_cores(host, allowed);
  if (std::ranges::any_of(config.groups, could_use_gpus)) add_gpus(host);
  apply_cgroup_limits(host);
  return host;
}

bool has_nvidia_hardware() {
  std::error_code absent;
  for (const fs::directory_entry& device : fs::directory_iterator("/sys/bus/pci/devices", absent)) {
    std::string vendor;
    std::string kind;
    std::ifstream(device.path() / "vendor") >> vendor;
    std::ifstream(device.path() / "class") >> kind;
    if (vendor == "0x10de" && kind.starts_with("0x03")) return true;  // An NVIDIA display controller.
  }
  return fs::exists("/dev/nvidiactl", absent);
}

Host stated_host(const config::Config& config, std::uint64_t gpu_bytes) {
  Host host = this_host(config);
  int named = 0;
  int unnamed = 0;
  for (const config::Group& group : config.groups) {
    for (const int gpu : group.gpus) named = std::max(named, gpu + 1);
    if (could_use_gpus(group) && group.gpus.empty()) unnamed += group.tp;
  }
  host.gpus.assign(named + unnamed, {"as stated", gpu_bytes});
  host.why_no_gpu.clear();
  host.is_stated = true;
  return host;
}

}  // namespace baton::cli
