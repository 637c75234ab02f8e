#include "actors/cli/import/hicache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace baton::sglang {
namespace {

constexpr double default_ratio = 2;
constexpr double gigabyte = 1e9;
constexpr std::string_view shared_folders = "/tmp /tmp/* /var/tmp /var/tmp/* /dev/shm /dev/shm/*";

bool take_switches(Process& server) {
  const bool caches = server.take("--enable-hierarchical-cache") != nullptr;
  return server.take("--disaggregation-decode-enable-offload-kvcache") != nullptr || caches;
}

std::string format_size(double bytes) {
  if (bytes < gigabyte) return fmt::format("{}B", std::llround(bytes));
  return fmt::format("{}GB", std::round(bytes / gigabyte * 10) / 10);
}

// The memory that the host pools of one host's servers took together.
class HostSize {
 public:
  // `pools` is measured only when a ratio first needs it.
  HostSize(const MeasurePools& measure_pools, std::optional<std::vector<double>>& pools)
      : measure_pools_(measure_pools), pools_(pools) {}

  void add(const Group& group, std::size_t index) {
    const Setting* size = group.server->take("--hicache-size");
    Setting* ratio = group.server->take("--hicache-ratio");
    const std::string role = to_string(group.server->role);
    if (size != nullptr && size->number() > 0) {
      if (ratio != nullptr) ratio->remark = "--hicache-size overrides it.";
      bytes_ += size->number() * gigabyte * group.ranks_in_sglang;
      terms_.push_back(fmt::format("{} GB x {} {} ranks", size->number(), group.ranks_in_sglang, role));
      return;
    }
    const double times = ratio != nullptr ? ratio->number() : default_ratio;
    if (times <= 0) ratio->fail("must be above 0");
    if (!pools_) pools_ = measure_pools_();
    if (pools_->empty()) {
      terms_.push_back(fmt::format("{} x the {} KV pools", times, role));
      return;
    }
    bytes_ += times * pools_->at(index);
    terms_.push_back(fmt::format("{} x {} of {} KV pools", times, format_size(pools_->at(index)), role));
  }

  bool is_known() const { return !pools_ || !pools_->empty(); }
  double bytes() const { return bytes_; }
  bool has_cache() const { return !terms_.empty(); }
  std::string value() const { return is_known() ? format_size(bytes_) : "?GB"; }
  std::string sum() const {
    return has_cache() ? fmt::format("For the host: {}.", fmt::join(terms_, " + "))
                       : "Its servers had no host cache.";
  }

 private:
  const MeasurePools& measure_pools_;
  std::optional<std::vector<double>>& pools_;
  double bytes_ = 0;
  std::vector<std::string> terms_;
};

void set_write_policy(Table& table, Process& server) {
  Setting* policy = server.take("--hicache-write-policy");
  if (policy == nullptr) return;
  if (!is_one_of(policy->text(), {"write_through", "write_back"})) {
    policy->remark =
        R"(The nearest is write_policy = "back", which writes a page when it is hit or evicted.)";
  }
  table.set("write_policy", std::string(policy->text() == "write_through" ? "through" : "back"), *policy);
}

void set_storage(Table& table, Process& server) {
  Setting* backend = server.take("--hicache-storage-backend");
  if (backend == nullptr) return;
  if (!is_one_of(backend->text(), {"file", "fast_file"})) {
    backend->remark = "baton's storage is a folder, which hosts may share: set hicache.storage_dir.";
    return;
  }
  if (Setting* folder = server.take("SGLANG_HICACHE_FILE_BACKEND_STORAGE_DIR")) {
    table.set("storage_dir", server.host_path(folder->text()), *folder,
              "SGLang's pages here are not reused.");
  } else if (const std::string mounted = server.host_path("/tmp/hicache");
             !matches(mounted, shared_folders)) {
    table.set("storage_dir", mounted, *backend,
              "The container's /tmp/hicache. SGLang's pages here are not reused.");
  } else {
    table.set("storage_dir", std::string("hicache"), *backend,
              "Relative to this file. SGLang's default is in a folder that any user can write.");
  }
  Setting* size = server.take("SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE");
  if (size != nullptr && size->number() > 0) {
    table.set("storage_size", format_size(size->number()), *size);
  } else {
    (size != nullptr ? size : backend)->remark =
        "Storage is bounded: by default, at 4 times hicache.host_size.";
  }
}

}  // namespace

std::string hicache_text(std::vector<Group>& groups, std::vector<Table>& nodes,
                         const MeasurePools& measure_pools, std::vector<std::string>& warnings) {
  std::optional<std::vector<double>> pools;
  std::vector<HostSize> sizes(nodes.size(), HostSize(measure_pools, pools));
  std::vector<Process*> servers;
  for (std::size_t index = 0; index < groups.size(); ++index) {
    if (!take_switches(*groups[index].server)) continue;
    servers.push_back(groups[index].server);
    sizes[groups[index].host].add(groups[index], index);
  }
  if (servers.empty()) return {};

  const HostSize& size = *std::ranges::max_element(
      sizes, {}, [](const HostSize& each) { return std::pair(each.has_cache(), each.bytes()); });
  for (const Group& group : groups) {
    const HostSize& own = sizes[group.host];
    if (size.is_known() && own.value() != size.value())
      nodes[group.host].add("host_size", own.value(), own.sum());
  }
  Table table("hicache");
  table.add("host_size", size.value(), size.sum());
  for (Process* server : servers) {
    set_write_policy(table, *server);
    set_storage(table, *server);
  }
  if (size.is_known()) return table.text();
  warnings.emplace_back(
      "[hicache] is commented out, since SGLang sized it by --hicache-ratio; import again with --gpu-memory, "
      "such as 180GB, or fill in host_size");
  return table.text("# ");
}

}  // namespace baton::sglang
