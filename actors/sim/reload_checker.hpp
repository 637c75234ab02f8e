// Checks that a reload stops no group that is up before the admission queue has moved its requests.
#pragma once

#include <set>
#include <string>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/promise.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

class ReloadChecker final : public Observer {
 public:
  explicit ReloadChecker(World& world) { world.observe(*this); }

  std::int64_t retirements() const { return retirements_; }

 private:
  using Watched = Accepts<msg::ChildrenUp, msg::ChildrenDown, msg::GroupVacated>;

  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override {
    if (to.path() == node_name) Watched::dispatch(message, [&](const auto& typed) { on(from, typed); });
  }

  // The node logs this as it decides.
  void on_log(const msg::Address& actor, std::string_view line) override {
    constexpr std::string_view start = "reload: ";
    if (!line.starts_with(start) || !(line.ends_with(" stops") || line.ends_with(" stops, to start again")))
      return;
    const std::string group(line.substr(start.size(), line.find(" stops") - start.size()));
    demand(!in_use_.contains({actor.process().boot(), group}), "a reload stopped {} while it was in use",
           group);
    retirements_ += 1;
  }

  void on(const msg::Address& from, const msg::ChildrenUp&) {
    in_use_.emplace(from.process().boot(), from.path());
  }
  void on(const msg::Address& from, const msg::ChildrenDown&) {
    in_use_.erase({from.process().boot(), from.path()});
  }
  void on(const msg::Address&, const msg::GroupVacated& vacated) {
    in_use_.erase({vacated.leader().boot(), std::string(group_of(vacated.leader()))});
  }

  std::set<std::pair<std::uint64_t, std::string>> in_use_;  // Each group by its node's boot and its name.
  std::int64_t retirements_ = 0;
};

}  // namespace baton::sim
