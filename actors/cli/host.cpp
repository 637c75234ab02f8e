#include "actors/cli/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace baton::cli {
namespace {

// Under cgroup v2, the line "0::/some/path".
std::filesystem::path own_cgroup() {
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("0::")) return line.substr(3);
  }
  return "/";
}

// Each file holds "max" where it sets no limit, which does not read as a number.
void apply_limits(const std::filesystem::path& cgroup, Host& host) {
  const std::filesystem::path folder = "/sys/fs/cgroup" / cgroup.relative_path();
  if (std::uint64_t bytes = 0; std::ifstream(folder / "memory.max") >> bytes) {
    host.memory_bytes = std::min(host.memory_bytes, bytes);
  }
  if (int quota = 0, period = 0; std::ifstream(folder / "cpu.max") >> quota >> period) {
    host.cores = std::clamp(quota / period, 1, host.cores);
  }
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
  cpu_set_t allowed;
  Host host{.memory_bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
            .cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1};
  const auto could_use_one = [](const config::Group& group) { return group.device != "cpu"; };
  if (std::ranges::any_of(config.groups, could_use_one)) add_gpus(host);
  for (auto cgroup = own_cgroup();; cgroup = cgroup.parent_path()) {
    apply_limits(cgroup, host);
    if (!cgroup.has_relative_path()) return host;
  }
}

}  // namespace baton::cli
