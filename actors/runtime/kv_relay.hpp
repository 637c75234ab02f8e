// KvRelay carries KV through a tunnel between two hosts. Each rank talks to its own node as if the node were
// the other rank, with the protocol of kernels/transport/shm_wire.hpp. The sender's node encrypts straight
// out of the sender's buffer. The receiver's node decrypts into a copy of that buffer, and offers the copy to
// the receiver once the message is complete. The receiver's releases are passed back unchanged, so a sender
// never has more messages under way than it has buffers.
#pragma once

#include <deque>

#include "actors/runtime/tunnel.hpp"

namespace baton::actors {

// The relay has its own threads, so that KV holds up no actor's message and can use several CPU cores. The
// threads never end, so the relay must live as long as the process.
class KvRelay {
 public:
  // Both of the tunnel's sockets must be open and idle. Returns when the tunnel ends.
  asio::awaitable<void> carry(Tunnel& tunnel);

 private:
  asio::io_context& next_thread();

  std::deque<asio::io_context> threads_;
  std::size_t tunnels_ = 0;
};

}  // namespace baton::actors
