// Carries KV from rank to rank over UCX, through bounded staging buffers. Each rank has one link, and one
// thread drives it. Messages move only while that thread is in send() or wait(), and in no fixed order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/mapping.hpp"
#include "kernels/transport/staging.hpp"

namespace baton::kernels {

// Destroy these on the link's thread, and before the link.
using SendBuffer = StagingLease;      // bytes() is the whole buffer, to fill.
using ReceivedBuffer = StagingLease;  // bytes() is the message, at any alignment.

// Ends each send, exactly once. Its buffer is free again.
struct Sent {
  std::uint64_t cookie = 0;
  bool ok = false;  // The message landed at the peer. After a failure it may have, or not.
  std::string error;
};

// A whole message has arrived. While all receive buffers are held, senders are held back.
struct Landed {
  ReceivedBuffer buffer;
};

// Where a link's buffers are.
struct KvMemory {
  StagingPool::Allocate allocate = map_zeros;
  // Receivers then fetch each message straight from the sender's buffer. See kv_wire.hpp.
  bool on_gpu = false;
};

// Where a link listens, and for whom.
struct KvNetwork {
  std::string host = "127.0.0.1";  // An IPv4 address of this host. KV goes through its interface.
  std::uint64_t password = 0;      // Random, and the same for all links that talk to each other.
};

// Whether this UCX was built for CUDA, and finds a GPU.
bool ucx_moves_gpu_memory();

class KvLink {
 public:
  using SendBuffer = kernels::SendBuffer;
  using ReceivedBuffer = kernels::ReceivedBuffer;
  using Sent = kernels::Sent;
  using Landed = kernels::Landed;
  using Event = std::variant<Sent, Landed>;

  // Has `buffers` staging buffers each way. Links that talk to each other have the same `buffer_bytes`.
  KvLink(std::size_t buffer_bytes, int buffers, const KvMemory& memory, const KvNetwork& network);
  ~KvLink();

  // Printable text that names this link and no later one.
  std::string address() const;

  // Nothing while every send buffer is in use; a Sent event frees one.
  std::optional<SendBuffer> try_acquire();

  // Sends the first `length` bytes of `buffer`, without waiting. Any failure comes as a Sent event.
  void send(const std::string& peer_address, SendBuffer buffer, std::size_t length, std::uint64_t cookie);

  // Sleeps until there are events or wake() is called, so the result may be empty.
  std::vector<Event> wait();

  // Ends the wait() in progress, or else the next one. The only call that is safe from any thread.
  void wake();

  // Drops the connection to a dead or frozen peer, which fails the sends to it. A later send connects anew.
  void forget(const std::string& peer_address);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace baton::kernels
