// Collectives between the ranks of one host, through shared memory. A rank that waits sleeps.
//
// Shared memory does not show that a peer has died, so whoever learns of a death must call abort().
#pragma once

#include <memory>

#include "kernels/collective.hpp"
#include "kernels/transport/shared_memory.hpp"

namespace baton::kernels {

// `size` is a power of two. The ranks hand each other their memory over their sockets, so connect() waits for
// this rank's partners.
std::unique_ptr<RemoteCollective> make_shm_collective(PrivateSocket socket, int rank, int size);

}  // namespace baton::kernels
