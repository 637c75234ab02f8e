// Moves KV between a rank's pool and its staging buffers, between those and its peers', and between the pool
// and the host tier.
// All its calls but wake() come from one thread.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/executor/pinned_host_pool.hpp"
#include "kernels/transport/kv_link.hpp"
#include "model/cache/kv_cache.hpp"

namespace baton::actors {

class KvTransferWorker {
 public:
  using Inbox = Accepts<msg::SendKv, msg::StoreKv, msg::DropKv, msg::ForgetPeers, msg::CopyPages>;

  // What each of the link's buffers must hold.
  static std::size_t buffer_bytes(const model::CacheLayout& layout);

  KvTransferWorker(Outbox& outbox, kernels::Device& device, kernels::KvLink& link, model::KvCache& cache,
                   model::Shard shard, PinnedHostPool host);

  std::string address() const { return link_.address(); }

  void on(const msg::SendKv& send);
  void on(const msg::StoreKv& store);
  void on(const msg::DropKv& drop);
  void on(const msg::ForgetPeers& forget);
  void on(const msg::CopyPages& copy);

  // Those to and from the host take turns with all else, so that a backlog of them delays no hand-off.
  void copy_once_with_host();

  // Sleeps until the link has news, which goes to the executor, or until wake().
  void wait();
  void wake() { link_.wake(); }

 private:
  void write_header(const msg::KvHeader& header, const kernels::SendBuffer& buffer);
  bool read_header(const kernels::ReceivedBuffer& buffer, msg::KvHeader& header);
  void report(kernels::Sent& sent);
  void report(kernels::Landed& landed);
  void report_copied(const msg::KvHeader& header);

  Outbox& outbox_;
  kernels::Device& device_;
  model::KvCache& cache_;
  model::Shard shard_;
  PinnedHostPool host_;
  kernels::KvLink& link_;
  std::map<std::uint64_t, std::string> targets_;             // Of the transfers under way, by name.
  std::map<std::uint64_t, kernels::ReceivedBuffer> landed_;  // Until the executor says what to do with them.
  std::deque<msg::CopyPages> host_copies_;
  std::uint64_t landings_ = 0;
};

}  // namespace baton::actors
