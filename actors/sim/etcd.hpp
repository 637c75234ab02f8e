// Stands in for etcd, and for each node's edge to it.
#pragma once

#include <map>
#include <memory>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

// The one key of the election. The members' own consensus is taken on trust.
class Etcd {
 public:
  explicit Etcd(Clock& clock) : clock_(clock) {}

  // What one poll of a node's edge does and finds.
  msg::Ballot poll(const msg::Process& node, bool stands);
  // Stands for the file in each node's state folder.
  msg::Epoch& stored_by(const std::string& node) { return stored_[node]; }

  // When etcd is back, it gives the lease its full time again.
  void stop_until(Time time) { down_until_ = std::max(down_until_, time); }
  void cut_off(const std::string& node, Time until) { cut_until_[node] = std::max(cut_until_[node], until); }

 private:
  Clock& clock_;
  std::optional<msg::Process> holder_;
  std::int64_t revision_ = 0;
  Time renewed_at_{};
  Time down_until_{};
  std::map<std::string, Time> cut_until_;
  std::map<std::string, msg::Epoch> stored_;
};

class FakeElectionEdge {
 public:
  FakeElectionEdge(World& world, Etcd& etcd, Process& node, bool polls);

  void on(const msg::Campaign& campaign);

 private:
  void poll();
  void poll_again_and_again();

  Clock& clock_;
  Etcd& etcd_;
  Process& node_;
  bool polls_;
  std::unique_ptr<Outbox> outbox_;
  std::optional<bool> stands_;
  msg::Ballot ballot_;
};

}  // namespace baton::sim
