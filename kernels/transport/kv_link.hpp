// The KV transport's interface. A link carries KV from rank to rank, through bounded staging buffers. Each
// rank has one link, and one thread drives it. Messages move only while that thread is in send() or wait(),
// and in no fixed order.
//
// There are two kinds: shm_link.hpp, the default, and ucx_link.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/transport/staging.hpp"

namespace baton::kernels {

// Destroy these on the link's thread, and before the link.
using SendBuffer = StagingLease;      // bytes() is the whole buffer, to fill.
using ReceivedBuffer = StagingLease;  // bytes() is the message, at any alignment.

// The event that ends a send. Each send gets exactly one, and its buffer is then free again.
struct Sent {
  std::uint64_t cookie = 0;
  bool ok = false;  // The message reached the peer. After a failure, it may or may not have.
  std::string error;
};

// A whole message has arrived. A receiver that does not release its buffers makes the senders wait.
struct Landed {
  ReceivedBuffer buffer;
};

class KvLink {
 public:
  using Event = std::variant<Sent, Landed>;

  virtual ~KvLink() = default;

  // Names this link. A later link never has the same address.
  virtual std::string address() const = 0;

  // Whether one of this link's buffers is GPU memory, which the CPU cannot read.
  virtual bool is_on_gpu(const StagingLease& buffer) const = 0;

  // Returns nothing while every send buffer is in use. A Sent event frees a buffer.
  virtual std::optional<SendBuffer> try_acquire() = 0;
  // Like try_acquire(), for a message to this peer that is sent before the next wait(). The buffer may be in
  // faster memory.
  virtual std::optional<SendBuffer> try_acquire_for(const std::string& /*peer*/) { return try_acquire(); }

  // Sends the first `length` bytes of `buffer`, without waiting. Any failure comes as a Sent event.
  virtual void send(const std::string& peer, SendBuffer buffer, std::size_t length, std::uint64_t cookie) = 0;

  // Sleeps until there are events or wake() is called, so the result may be empty.
  virtual std::vector<Event> wait() = 0;

  // Ends the wait() in progress, or else the next one. The only call that is safe from any thread.
  virtual void wake() = 0;

  // Drops the connection to a dead or frozen peer, which fails the sends to it. A later send connects anew.
  virtual void forget(const std::string& peer) = 0;
};

}  // namespace baton::kernels
