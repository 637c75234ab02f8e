#include "actors/cli/import/gpus.hpp"

#include <algorithm>
#include <numeric>

namespace baton::sglang {
namespace {

using Gpus = config::Value::Integers;

constexpr std::int64_t most_gpus = 1024;
// About what SGLang takes of a GPU when it is not told.
constexpr double default_share = 0.9;

// The GPUs of `gpus` that a list such as "4,5" leaves visible. None if the list has other names, such as
// UUIDs.
Gpus narrowed(const Gpus& gpus, const Word& list) {
  if (list == "all") return gpus;
  Gpus visible;
  for (const std::string& number : split(list, ", ")) {
    if (number.size() > 4 || matches(number, "*[!0-9]*") || std::stoul(number) >= gpus.size()) return {};
    visible.push_back(gpus[std::stoul(number)]);
  }
  return visible;
}

Gpus visible_gpus(Process& server) {
  Gpus gpus(most_gpus);
  std::iota(gpus.begin(), gpus.end(), 0);
  if (!server.surroundings.gpus.empty()) {
    gpus = narrowed(gpus, server.surroundings.gpus);
  } else if (const Setting* list = server.take("NVIDIA_VISIBLE_DEVICES")) {
    gpus = narrowed(gpus, list->values.front());
  }
  const Setting* list = server.take("CUDA_VISIBLE_DEVICES");
  return list != nullptr ? narrowed(gpus, list->values.front()) : gpus;
}

// By rank, or none if the command does not tell.
Gpus gpus_of(Group& group) {
  Process& server = *group.server;
  const Gpus visible = visible_gpus(server);
  const std::int64_t step = server.take_whole("--gpu-id-step", 1);
  std::int64_t index = server.take_whole("--base-gpu-id", 0);
  Gpus gpus;
  for (; std::ssize(gpus) < group.tp * group.replicas; index += step) {
    if (index < 0 || index >= std::ssize(visible)) return {};
    gpus.push_back(visible[index]);
  }
  return gpus;
}

double share_of(Process& server) {
  const Setting* fraction = server.find("--mem-fraction-static");
  if (fraction != nullptr) return fraction->number();
  return server.find("--max-total-tokens") != nullptr ? 0 : default_share;
}

bool names_gpus(Process& server) {
  const auto does = [](const Setting& setting) {
    return matches(setting.name, "*_VISIBLE_DEVICES --base-gpu-id");
  };
  return !server.surroundings.gpus.empty() || std::ranges::any_of(server.settings, does);
}

void give_up(const std::vector<Group*>& groups, const Layout& layout, std::vector<std::string>& warnings) {
  std::int64_t ranks = 0;
  for (Group* group : groups) {
    ranks += group->tp * group->replicas;
    for (Setting& setting : group->server->settings) {
      if (!matches(setting.name, "*_VISIBLE_DEVICES --base-gpu-id --gpu-id-step")) continue;
      setting.remark =
          "baton deals out the GPUs, since the commands do not give numbers that fit on one host.";
    }
  }
  const bool is_one_host = layout.hosts.size() == 1;
  warnings.push_back(
      "the commands do not give GPU numbers that fit on " +
      (is_one_host ? "one host" : layout.hosts[groups.front()->host].name) +
      ", so baton will deal them out, which needs " + std::to_string(ranks) +
      " GPUs to give each rank its own" +
      (is_one_host ? "; if the servers were on several hosts, give the router's command with their addresses"
                   : ""));
}

}  // namespace

void place_on_gpus(std::vector<Group>& groups, const Layout& layout, std::size_t host,
                   std::vector<std::string>& warnings) {
  std::vector<Group*> on_gpus;
  std::vector<Gpus> lists;
  Gpus all;
  std::map<std::int64_t, double> shares;
  for (Group& group : groups) {
    if (group.is_on_cpu || group.host != host) continue;
    on_gpus.push_back(&group);
    for (const std::int64_t gpu : lists.emplace_back(gpus_of(group))) {
      all.push_back(gpu);
      shares[gpu] += share_of(*group.server);
    }
  }
  const bool is_overfull =
      std::ranges::any_of(shares, [](const auto& share) { return share.second > 1.001; });
  if (is_overfull || std::ranges::any_of(lists, &Gpus::empty)) return give_up(on_gpus, layout, warnings);

  // A config that names no GPU also runs where there is none.
  Gpus first(all.size());
  std::iota(first.begin(), first.end(), 0);
  const bool is_alone =
      lists.size() == 1 && (layout.hosts.size() == 1 || !names_gpus(*on_gpus.front()->server));
  if (is_alone && all == first) return;
  for (std::size_t index = 0; index < lists.size(); ++index) on_gpus[index]->table.add("gpus", lists[index]);
}

}  // namespace baton::sglang
