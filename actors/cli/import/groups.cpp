#include "actors/cli/import/groups.hpp"

#include <algorithm>
#include <bit>

#include "actors/cli/import/gpus.hpp"

namespace baton::sglang {
namespace {

constexpr std::int64_t most_replicas = 64;

std::int64_t take_tp(Process& server) {
  Setting* tp = server.take("--tp-size");
  if (tp == nullptr) return 1;
  if (tp->whole() < 1) tp->fail("must be at least 1");
  const auto power_of_two = std::bit_floor(static_cast<std::uint64_t>(tp->whole()));
  return tp->clamp(tp->whole(), 1, std::min<std::int64_t>(static_cast<std::int64_t>(power_of_two), 8));
}

// With DP attention, --dp-size divides the ranks and adds none.
std::int64_t take_replicas(Process& server) {
  Setting* dp = server.take("--dp-size");
  if (dp == nullptr) return 1;
  if (server.find("--enable-dp-attention") == nullptr) return dp->clamp(dp->whole(), 1, most_replicas);
  dp->is_taken = false;
  return 1;
}

void set_device(Group& group) {
  Setting* device = group.server->take("--device");
  Setting* uses_cpu = group.server->take("SGLANG_USE_CPU_ENGINE");
  if (device == nullptr && uses_cpu != nullptr && uses_cpu->text() == "1") {
    group.is_on_cpu = true;
    group.table.set("device", std::string("cpu"), *uses_cpu);
  }
  if (device == nullptr) return;
  group.is_on_cpu = device->text() == "cpu";
  if (is_one_of(device->text(), {"cpu", "cuda"})) {
    group.table.set("device", device->text(), *device);
  } else {
    device->remark = "baton runs on CPUs and on CUDA.";
  }
}

void set_pool(Group& group) {
  Setting* tokens = group.server->take("--max-total-tokens");
  Setting* fraction = group.server->take("--mem-fraction-static");
  if (tokens != nullptr) group.table.set("kv_tokens", tokens->whole(), *tokens);
  if (fraction == nullptr) return;
  if (tokens != nullptr) {
    fraction->remark = "group.kv_tokens sizes the pool in its place.";
  } else if (group.is_on_cpu) {
    fraction->remark = "On a CPU, group.mem_fraction is another share: the pool's alone, of the whole host.";
  } else {
    group.table.set("mem_fraction", fraction->number(), *fraction);
  }
}

void set_batches(Group& group) {
  constexpr std::int64_t most = 65536;
  if (Setting* running = group.server->take("--max-running-requests")) {
    group.table.set("max_running_requests", running->clamp(running->whole(), 1, most), *running);
  }
  Setting* chunk = group.server->take("--chunked-prefill-size");
  if (chunk == nullptr) return;
  if (chunk->whole() > 0) {
    group.table.set("chunk_tokens", chunk->clamp(chunk->whole(), 1, most), *chunk);
  } else {
    chunk->remark = "baton always prefills in chunks, of group.chunk_tokens.";
  }
}

void set_graphs(Group& group) {
  Process& server = *group.server;
  const auto set_largest = [&](std::int64_t batch, Setting& origin) {
    group.table.set("max_graph_batch", origin.clamp(batch, 0, 1024), origin);
  };
  if (Setting* off = server.take("--disable-decode-cuda-graph")) set_largest(0, *off);
  const Setting* backend = server.find("--cuda-graph-backend-decode");
  if (backend != nullptr && backend->text() == "disabled") set_largest(0, *server.take(backend->name));
  if (Setting* sizes = server.take("--cuda-graph-bs-decode")) {
    std::int64_t largest = sizes->whole();
    for (std::size_t index = 1; index < sizes->values.size(); ++index) {
      largest = std::max(largest, sizes->whole(index));
    }
    set_largest(largest, *sizes);
  }
  if (Setting* largest = server.take("--cuda-graph-max-bs-decode")) set_largest(largest->whole(), *largest);
}

void describe(Group& group, const Layout& layout) {
  const Setting* tp = group.server->find("--tp-size");
  group.ranks_in_sglang = (tp != nullptr ? tp->number() : 1) * static_cast<double>(group.replicas);
  group.table.add("role", to_string(group.server->role), "From " + group.server->place.text());
  if (layout.hosts.size() > 1) group.table.add("node", layout.hosts[group.host].name);
  group.table.add("tp", group.tp);
  if (group.replicas > 1) group.table.add("replicas", group.replicas);
  set_device(group);
  set_pool(group);
  set_batches(group);
  set_graphs(group);
}

}  // namespace

std::vector<Group> groups_of(const Layout& layout, std::vector<std::string>& warnings) {
  std::vector<Group> groups;
  for (const Worker& worker : layout.workers) {
    const std::int64_t replicas = take_replicas(*worker.server);
    // People paste one command for all the servers that run it.
    const auto same = std::ranges::find_if(groups, [&](const Group& group) {
      return group.server == worker.server && group.host == worker.host &&
             group.replicas + replicas <= most_replicas;
    });
    if (same != groups.end()) {
      same->replicas += replicas;
    } else {
      groups.push_back({worker.server, worker.host, take_tp(*worker.server), replicas});
    }
  }
  for (Group& group : groups) describe(group, layout);
  for (std::size_t host = 0; host < layout.hosts.size(); ++host)
    place_on_gpus(groups, layout, host, warnings);
  return groups;
}

}  // namespace baton::sglang
