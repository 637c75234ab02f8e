// The KV transport of `kv_transport = "ucx"`: UCX, over RDMA where UCX finds it and over TCP otherwise.
// Nothing is encrypted. ucx_wire.hpp has its protocol.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/mapping.hpp"
#include "kernels/transport/kv_link.hpp"

namespace baton::kernels {

// Where a link's buffers are.
struct UcxMemory {
  StagingPool::Allocate allocate = map_zeros;
  // If set, receivers fetch each message straight from the sender's buffer.
  bool on_gpu = false;
};

// Where a link listens, and for whom.
struct UcxNetwork {
  std::string host = "127.0.0.1";  // An IPv4 address of this host.
  std::uint64_t password = 0;      // Random, and the same for all links that talk to each other.
};

// Whether this UCX was built for CUDA, and finds a GPU.
bool ucx_moves_gpu_memory();

// Has `buffers` staging buffers each way. Links that talk to each other have the same `buffer_bytes`.
std::unique_ptr<KvLink> make_ucx_link(std::size_t buffer_bytes, int buffers, const UcxMemory& memory,
                                      const UcxNetwork& network);

}  // namespace baton::kernels
