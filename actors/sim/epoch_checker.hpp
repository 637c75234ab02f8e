// Checks the fence between coordinators: once a leader or a gateway has worked for one, it never works for an
// earlier one again. Nor does a coordinator take back a group that it has given up.
#pragma once

#include <map>

#include "actors/sim/blame.hpp"
#include "actors/sim/promise.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

class EpochChecker final : public Observer {
 public:
  explicit EpochChecker(World& world) : world_(world) { world.observe(*this); }

  std::int64_t elections() const { return elections_; }
  // The times that a coordinator began to serve while another lived.
  std::int64_t overlaps() const { return overlaps_; }

 private:
  using Checked = Accepts<msg::Coordinate, msg::StartProcess, msg::ChildrenUp, msg::OpenSequence, msg::Follow,
                          msg::GroupUp, msg::GroupDown>;
  // Without etcd, the boots of the first node follow one another.
  using Seniority = std::tuple<msg::Epoch, std::uint64_t, std::uint32_t>;

  struct Known {
    msg::Process leader;
    bool is_down = false;
  };

  void on_message(const msg::Address&, const msg::Address& to, const Message& message) override {
    Checked::dispatch(message, [&](const auto& typed) { on(to, typed); });
  }
  void on_log(const msg::Address&, std::string_view) override {}

  void on(const msg::Address& to, const msg::Coordinate& order) {
    if (to.path() != node_name || !order.has_epoch()) return;
    demand(owners_.emplace(order.epoch(), to.process().boot()).second, "two nodes were elected in one epoch");
    epochs_[to.process().boot()] = order.epoch();
    elections_ += 1;
  }

  void on(const msg::Address&, const msg::StartProcess& start) {
    const msg::Process& process = start.process();
    if (process.name() == coordinator_name) coordinators_[tag_of_coordinator(process)] = process;
  }

  // A coordinator belongs to the epoch in which its node takes it into use.
  void on(const msg::Address&, const msg::ChildrenUp& up) {
    const msg::Process& process = up.members(0).process();
    if (process.name() != coordinator_name) return;
    seniorities_[tag_of_coordinator(process)] = {epochs_[process.boot()], process.boot(), process.counter()};
    const auto is_other_alive = [&](const auto& entry) {
      return entry.second != process && world_.find(entry.second)->is_alive();
    };
    overlaps_ += std::ranges::any_of(coordinators_, is_other_alive) ? 1 : 0;
  }

  void on(const msg::Address& to, const msg::OpenSequence& open) {
    if (to == executor(to.process()).address) note_work(to.process(), open.job().attempt().front());
  }

  void on(const msg::Address& to, const msg::Follow& follow) {
    if (to.process().name() == front_name && follow.has_coordinator())
      note_work(to.process(), tag_of_coordinator(follow.coordinator()));
  }

  void on(const msg::Address& to, const msg::GroupUp& up) {
    if (to != admission(to.process()).address) return;
    const msg::Process& leader = rank_0_of(up.group());
    Known& known = groups_[{tag_of_coordinator(to.process()), up.group().shape().name()}];
    demand(!known.is_down || known.leader != leader, "{} was taken back after it was given up",
           leader.name());
    known = {leader};
  }

  void on(const msg::Address& to, const msg::GroupDown& down) {
    if (to == admission(to.process()).address)
      groups_[{tag_of_coordinator(to.process()), down.group().shape().name()}].is_down = true;
  }

  void note_work(const msg::Process& worker, std::uint32_t coordinator) {
    Seniority& latest = latest_[{worker.name(), worker.boot(), worker.counter()}];
    demand(seniorities_.at(coordinator) >= latest, "{} went back to a deposed coordinator",
           unique_name(worker));
    latest = seniorities_.at(coordinator);
  }

  World& world_;
  std::map<msg::Epoch, std::uint64_t> owners_;
  std::map<std::uint64_t, msg::Epoch> epochs_;  // The last of each boot.
  // These two are by their tags.
  std::map<std::uint32_t, msg::Process> coordinators_;
  std::map<std::uint32_t, Seniority> seniorities_;
  std::map<Incarnation, Seniority> latest_;
  std::map<std::pair<std::uint32_t, std::string>, Known> groups_;  // By the coordinator's tag and the name.
  std::int64_t elections_ = 0;
  std::int64_t overlaps_ = 0;
};

}  // namespace baton::sim
