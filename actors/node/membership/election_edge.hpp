// The uplink's edge to etcd, and to the file in which the node stores the highest epoch.
//
// The election is one key. A node takes it if it is free, under a lease that the node then keeps alive. A
// node that never stands does not talk to etcd at all.
#pragma once

#include <filesystem>
#include <optional>

#include "actors/node/membership/etcd_client.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/task_queue.hpp"
#include "messages/etcd.pb.h"

namespace baton::actors {

// Lives as long as the process.
class ElectionEdge {
 public:
  // Clusters that share an etcd differ in `cluster_secret`. Throws as EtcdClient does.
  ElectionEdge(const config::Config& config, const std::string& cluster_secret);

  // Starts its thread.
  void open(std::unique_ptr<Outbox> outbox);
  void on(const msg::Campaign& campaign);

 private:
  void store(const msg::Epoch& epoch) const;
  void poll();
  etcd::KeyValue hold_or_watch();
  etcd::KeyValue holder();
  void try_to_take();
  void give_up_lease();

  std::string name_;
  std::string key_;
  std::filesystem::path epoch_file_;
  std::optional<EtcdClient> client_;
  int tries_;
  std::unique_ptr<Outbox> outbox_;
  TaskQueue tasks_;
  // Only the edge's own thread uses the rest.
  std::optional<msg::Campaign> campaign_;
  msg::Ballot ballot_;  // As the uplink last heard it.
  std::int64_t lease_ = 0;
};

}  // namespace baton::actors
