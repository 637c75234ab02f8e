// A node's part in the election of the coordinator. etcd decides who holds the election's key. The revision
// at which a node took the key is its epoch, and every node follows the highest epoch that it has heard of.
// So two nodes may both believe that they coordinate, and no clock is needed to keep them apart.
//
// A node goes on coordinating when it loses etcd or gives up the key. It stops only for a higher epoch.
#pragma once

#include <optional>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// The address of a node of the config, whichever boot of it runs.
msg::Process any_boot_of(const config::Config& config, const config::Node& node);

// A part of the uplink.
class Election {
 public:
  explicit Election(const config::Config& config);

  void start(Context& context) const { campaign(context); }
  void tick(Context& context);
  void on(Context& context, const msg::Ballot& ballot);
  void on(Context& context, const msg::Fitness& fitness);
  void on(Context& context, const msg::ResetEpoch& reset);
  // True if the sender coordinates, and is to be followed.
  bool on(Context& context, const msg::EpochNews& news);

  const msg::Epoch& highest() const { return state_.highest(); }
  bool coordinates() const { return state_.coordinates(); }
  // Why no node could be elected now. Empty if one could, or if this node cannot tell.
  std::string trouble() const;

  const msg::ElectionState& snapshot() const { return state_; }
  void restore(const msg::ElectionState& state) { state_ = state; }

 private:
  bool is_behind() const;
  void raise(Context& context, const msg::Epoch& epoch);
  void take_office_if_elected(Context& context);
  void campaign(Context& context) const;
  void tell(Context& context, const msg::Process& node) const;

  bool may_coordinate_;
  std::vector<msg::Process> candidates_;  // Both are without this node.
  std::vector<msg::Process> nodes_;
  msg::ElectionState state_;
};

}  // namespace baton::actors
