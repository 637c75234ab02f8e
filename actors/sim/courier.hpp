// The simulated thread that copies and transfers a rank's KV. Transfers overtake each other, outlive their
// sender, and never end by themselves once their target is dead.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/hardware.hpp"
#include "actors/sim/pool.hpp"
#include "actors/sim/thread.hpp"

namespace baton::sim {

class KvTransferWorker {
 public:
  using Inbox = Accepts<msg::SendKv, msg::StoreKv, msg::DropKv, msg::ForgetPeers, msg::CopyPages>;

  KvTransferWorker(Hardware& hardware, Process& process, Outbox& outbox, Pool& pool, model::Shard shard);

  void on(const msg::SendKv& send);
  void on(const msg::StoreKv& store);
  void on(const msg::DropKv& drop);
  void on(const msg::ForgetPeers& forget);
  void on(const msg::CopyPages& copy);

  int buffers_in_use() const { return static_cast<int>(sending_.size() + landed_.size()); }

 private:
  struct Buffer {
    msg::KvHeader header;
    std::uint64_t bytes = 0;
    std::vector<Cell> cells;
  };

  void queue_host_copy();
  void copy_later(Action copy);
  // The places in a page of those cells that go from one shard to the other.
  std::vector<int> cells_between(model::Shard source, model::Shard target) const;
  void copy_page(std::span<Cell> page, std::span<Cell> slot, bool to_host) const;
  void transmit(const msg::SendKv& send, Buffer buffer);
  void land(Buffer buffer);
  void report_copied(const msg::KvHeader& header);
  void report_sent(std::uint64_t transfer, const std::string& error);

  Hardware& hardware_;
  Clock& clock_;
  Process& process_;
  Outbox& outbox_;
  Pool& pool_;
  model::Shard shard_;
  model::CacheLayout layout_;
  Thread thread_;
  std::map<std::uint64_t, msg::Process> sending_;  // The target of each transfer.
  std::map<std::uint64_t, Buffer> landed_;
  std::deque<Action> host_copies_;
  std::uint64_t landings_ = 0;
};

}  // namespace baton::sim
