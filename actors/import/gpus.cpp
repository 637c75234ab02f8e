#include "actors/import/gpus.hpp"

#include <algorithm>
#include <numeric>

namespace baton::sglang {
namespace {

using Gpus = config::Value::Integers;

constexpr std::int64_t most_gpus = 1024;
// About what SGLang takes of a GPU when it is not told.
constexpr double default_share = 0.9;

// Those of `gpus` that a list such as "4,5" leaves visible. None if it has other names, such as UUIDs.
Gpus narrowed(const Gpus& gpus, const Word& list) {
  if (list.text == "all") return gpus;
  Gpus visible;
  for (const std::string& number : split(list.text, ", ")) {
    if (number.size() > 4 || matches(number, "*[!0-9]*") || std::stoul(number) >= gpus.size()) return {};
    visible.push_back(gpus[std::stoul(number)]);
  }
  return visible;
}

Gpus visible_gpus(Process& server) {
  Gpus gpus(most_gpus);
  std::iota(gpus.begin(), gpus.end(), 0);
  if (!server.surroundings.gpus.text.empty()) {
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
  if (server.take_whole("--nnodes", 1) > 1) return {};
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

void give_up(const std::vector<Group*>& groups, std::vector<std::string>& warnings) {
  std::int64_t ranks = 0;
  for (Group* group : groups) {
    ranks += group->tp * group->replicas;
    for (Setting& setting : group->server->settings) {
      if (!matches(setting.name, "*_VISIBLE_DEVICES --base-gpu-id --gpu-id-step --nnodes")) continue;
      setting.remark = "The import is for one host, whose GPUs baton deals out. [[node]] tables add hosts.";
    }
  }
  warnings.push_back(
      "the commands do not fit on one host's GPUs by number, so baton will deal them out; unless "
      "you add [[node]] tables it runs on one host, which needs " +
      std::to_string(ranks) + " GPUs to give each rank its own");
}

}  // namespace

void place_on_gpus(std::vector<Group>& groups, std::vector<std::string>& warnings) {
  std::vector<Group*> on_gpus;
  std::vector<Gpus> lists;
  Gpus all;
  std::map<std::int64_t, double> shares;
  for (Group& group : groups) {
    if (group.is_on_cpu) continue;
    on_gpus.push_back(&group);
    for (const std::int64_t gpu : lists.emplace_back(gpus_of(group))) {
      all.push_back(gpu);
      shares[gpu] += share_of(*group.server);
    }
  }
  const bool is_overfull = std::ranges::any_of(shares, [](const auto& share) { return share.second > 1; });
  if (is_overfull || std::ranges::any_of(lists, &Gpus::empty)) return give_up(on_gpus, warnings);

  // A config that names no GPU also runs where there is none.
  Gpus first(all.size());
  std::iota(first.begin(), first.end(), 0);
  if (lists.size() == 1 && all == first) return;
  for (std::size_t index = 0; index < lists.size(); ++index) on_gpus[index]->table.add("gpus", lists[index]);
}

}  // namespace baton::sglang
