#include "actors/sim/lineups.hpp"

#include <fmt/core.h>

namespace baton::sim {

Lineups::Lineups(const std::vector<msg::GroupShape>& groups) {
  for (const msg::GroupShape& group : groups) nodes_[group.node()].push_back({group});
}

// Each group takes one unit of memory.
msg::Lineup Lineups::of(const std::string& node) const {
  msg::Lineup lineup;
  if (nodes_.contains(node)) {
    for (const Listed& each : nodes_.at(node)) *lineup.add_groups() = each.shape;
  }
  lineup.add_memory_bytes(lineup.groups_size() + spare_memory_);
  return lineup;
}

msg::Lineup Lineups::read(const std::string& node) {
  const auto mistake = mistakes_.extract(node);
  return mistake ? mistake.mapped() : of(node);
}

std::string Lineups::edit(const std::string& node, Random& random) {
  if (!nodes_.contains(node)) return "nothing";
  std::vector<Listed>& groups = nodes_.at(node);
  const int index = random.between(0, static_cast<int>(groups.size()) - 1);
  const std::string name = groups[index].shape.name();
  Listed edited = groups[index];
  edited.shape.set_generation(++edits_);
  spare_memory_ = random.between(0, 1);
  const std::string new_name = fmt::format("{}-new{}", name.substr(0, name.find('-')), edits_);
  const std::string_view what = edited.is_spare ? random.pick({"remove", "change the role of", "resize"})
                                                : random.pick({"copy", "copy", "rename", "resize", "break"});
  if (what == "copy" || what == "rename" || (what == "break" && random.one_in(2)))
    edited.shape.set_name(new_name);
  if (what == "change the role of")
    edited.shape.set_role(random.pick({msg::ROLE_PREFILL, msg::ROLE_DECODE, msg::ROLE_MIXED}));
  if (what == "resize") {
    edited.shape.set_tp(random.pick({1, 2}));
    edited.shape.set_max_sequences(random.pick({2, 4, 16}));
  }
  if (what == "break") {
    edited.shape.clear_chunk_tokens();
    msg::Lineup& mistake = mistakes_[node] = of(node);
    *mistake.mutable_groups(index) = edited.shape;
  } else if (what == "copy") {
    groups.push_back({edited.shape, true});
  } else if (what == "remove") {
    groups.erase(groups.begin() + index);
  } else {
    groups[index] = edited;
  }
  return fmt::format("{} {}", what, name);
}

}  // namespace baton::sim
