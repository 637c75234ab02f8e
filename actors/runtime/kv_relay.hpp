// Carries KV through a tunnel. To each of the two ranks, its own node stands in for the other rank, with the
// protocol of kernels/transport/shm_wire.hpp. The sender's node encrypts straight out of the sender's buffer.
// The receiver's node decrypts into a copy of that buffer, and offers it to the receiver once the message is
// whole. Releases go back as they are, so a sender never has more messages under way than it has buffers.
#pragma once

#include <deque>

#include "actors/runtime/tunnel.hpp"

namespace baton::actors {

// KV has threads of its own, so that it holds up no actor's message and can use several cores. They never
// end, so this lives as long as the process.
class KvRelay {
 public:
  // Both sockets are open, and idle. Ends when the tunnel does.
  asio::awaitable<void> carry(Tunnel& tunnel);

 private:
  asio::io_context& next_thread();

  std::deque<asio::io_context> threads_;
  std::size_t tunnels_ = 0;
};

}  // namespace baton::actors
