// The KV transfer worker: sends a rank's KV to other ranks, stores the KV that they send, and copies pages to
// and from the host tier. KV always passes through the link's staging buffers.
//
// It has no thread. A rank's device edge makes every call but wake() from one thread, and so does the
// simulator.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/executor/kv_memory.hpp"
#include "kernels/transport/kv_link.hpp"

namespace baton::actors {

class KvTransferWorker {
 public:
  using Inbox = Accepts<msg::SendKv, msg::StoreKv, msg::DropKv, msg::ForgetPeers, msg::CopyPages>;

  // What each of the link's buffers must hold.
  static std::size_t buffer_bytes(const model::CacheLayout& layout);

  KvTransferWorker(Outbox& outbox, KvMemory& memory, kernels::KvLink& link, model::Shard shard)
      : outbox_(outbox), memory_(memory), link_(link), shard_(shard) {}

  std::string address() const { return link_.address(); }

  void on(const msg::SendKv& send);
  void on(const msg::StoreKv& store);
  void on(const msg::DropKv& drop);
  void on(const msg::ForgetPeers& forget);
  void on(const msg::CopyPages& copy);

  // Carries out the oldest CopyPages. Doing one at a time lets hand-offs pass a backlog of them.
  void copy_once_with_host();

  // Sleeps until the link has events, which it reports to the executor, or until wake().
  void wait();
  void wake() { link_.wake(); }

 private:
  void write_header(const msg::KvHeader& header, const kernels::SendBuffer& buffer);
  bool read_header(const kernels::ReceivedBuffer& buffer, msg::KvHeader& header);
  void report(kernels::Sent& sent);
  void report(kernels::Landed& landed);
  void report_copied(const msg::KvHeader& header);

  Outbox& outbox_;
  KvMemory& memory_;
  kernels::KvLink& link_;
  model::Shard shard_;
  std::map<std::uint64_t, std::string> targets_;  // The name of the rank that each open transfer goes to.
  std::map<std::uint64_t, kernels::ReceivedBuffer> landed_;  // Until the executor says what to do with them.
  std::deque<msg::CopyPages> host_copies_;
  std::uint64_t landings_ = 0;
};

}  // namespace baton::actors
