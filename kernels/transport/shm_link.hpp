// The default KV transport. Its buffers are shared memory, from which a rank on the same host copies straight
// into its pool. It opens no port: for a rank on another host, the socket leads to this host's node, which
// relays the messages over TLS. shm_wire.hpp has the protocol.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "kernels/transport/kv_link.hpp"
#include "kernels/transport/shared_memory.hpp"

namespace baton::kernels {

struct ShmLinkSettings {
  std::size_t buffer_bytes = 0;
  int buffers = 0;           // How many send buffers. Each is allocated when it is first needed.
  GpuDevice* gpu = nullptr;  // The rank's, if it has one.
  // A connection is closed after this long without a message, which frees what its far end has mapped or
  // relayed.
  std::chrono::milliseconds idle_time = std::chrono::seconds(10);
};

std::unique_ptr<KvLink> make_shm_link(PrivateSocket socket, ShmLinkSettings settings);

}  // namespace baton::kernels
