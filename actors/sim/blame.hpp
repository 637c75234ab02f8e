// What the injected faults excuse. Baton may restart a group, or give up on a request, only with such cause.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/process.hpp"

namespace baton::sim {

// Of a group, a gateway, a coordinator or a HiCache manager.
using Incarnation = std::tuple<std::string, std::uint64_t, std::uint32_t>;

inline Incarnation incarnation_of(const msg::Process& member) {
  return {std::string(group_of(member)), member.boot(), member.counter()};
}

class Blame {
 public:
  // For something after which the group of this process cannot go on.
  void break_group(const msg::Process& member) { silence(member, forever); }
  // A lost link costs the HiCache manager a restart if that is at one end, and else the child of a node, or a
  // rank's group. The links of a gateway, and those between nodes, are made again.
  void break_link(const msg::Process& one, const msg::Process& other) {
    for (const auto& [end, peer] : {std::pair(&one, &other), std::pair(&other, &one)}) {
      const bool needs_link = is_rank(*end) ? peer->name() != front_name && peer->name() != hicache_name
                                            : end->name() == hicache_name || peer->name() == node_name;
      if (needs_link) break_group(*end);
    }
  }
  // The supervisor may not hear from this process for that long.
  void silence(const msg::Process& member, Duration duration) {
    silence_[incarnation_of(member)] += duration;
  }
  Duration silence_of(const msg::Process& member) const {
    const auto found = silence_.find(incarnation_of(member));
    return found == silence_.end() ? Duration::zero() : found->second;
  }

  // This worker node can now lose its session.
  void trouble_node(const std::string& node) { troubled_nodes_.insert(node); }
  void trouble_all_nodes() { are_all_troubled_ = true; }
  bool is_troubled(const std::string& node) const {
    return are_all_troubled_ || troubled_nodes_.contains(node);
  }

  // A recheck can now differ, and this group can be blamed.
  void spoil(std::string_view group) { spoiled_groups_.emplace(group); }
  const std::set<std::string>& spoiled_groups() const { return spoiled_groups_; }

  // A hand-off can now fail or time out, any number of times.
  void trouble_handoffs() { handoffs_troubled_ = true; }
  bool handoffs_troubled() const { return handoffs_troubled_; }

  // Such restarts are counted apart, since they must not cost other requests their last attempt.
  void poison(const msg::Process& rank) {
    break_group(rank);
    poisonings_ += 1;
  }
  int poisonings() const { return poisonings_; }

  static constexpr Duration forever = 24h;

 private:
  std::map<Incarnation, Duration> silence_;
  std::set<std::string> troubled_nodes_;
  bool are_all_troubled_ = false;
  std::set<std::string> spoiled_groups_;
  bool handoffs_troubled_ = false;
  int poisonings_ = 0;
};

}  // namespace baton::sim
