// As much of NCCL as baton uses, through Unix sockets to rank 0. As in NCCL, the order of a sum depends on
// its size.
#include <nccl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "tests/kernels/cuda/emulator/grid.hpp"
#include "tests/kernels/cuda/emulator/stream.hpp"

using namespace baton::emulator;

namespace {

// Queued work shares it, and may outlive the communicator.
struct Group {
  int rank = 0;
  std::vector<int> sockets;  // Rank 0 has one to each other rank, and they have one to it.
  std::atomic<bool> broken = false;

  void send_to(int peer, std::span<const std::byte> bytes) {
    if (broken || send(sockets[peer], bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes))
      broken = true;
  }

  void receive_from(int peer, std::span<std::byte> bytes) {
    if (broken || recv(sockets[peer], bytes.data(), bytes.size(), MSG_WAITALL) != std::ssize(bytes))
      broken = true;
  }

  // Every rank's bytes, by rank.
  std::vector<std::byte> gather(const void* own, std::size_t bytes) {
    std::vector<std::byte> all(bytes * sockets.size());
    const auto block = [&](int of_rank) { return std::span(all).subspan(of_rank * bytes, bytes); };
    std::memcpy(block(rank).data(), own, bytes);
    if (rank == 0) {
      for (int peer = 1; peer < std::ssize(sockets); ++peer) receive_from(peer, block(peer));
      for (int peer = 1; peer < std::ssize(sockets); ++peer) send_to(peer, all);
    } else {
      send_to(0, block(rank));
      receive_from(0, all);
    }
    return all;
  }
};

int listener = -1;

void join(Group& group, const sockaddr_un& root) {
  for (int others = 1; group.rank == 0 && others < std::ssize(group.sockets); ++others) {
    const int socket = accept(listener, nullptr, nullptr);
    int peer = 0;
    if (recv(socket, &peer, sizeof peer, MSG_WAITALL) != sizeof peer) group.broken = true;
    group.sockets.at(peer) = socket;
  }
  if (group.rank == 0) return;
  group.sockets[0] = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(group.sockets[0], reinterpret_cast<const sockaddr*>(&root), sizeof root) != 0)
    group.broken = true;
  group.send_to(0, std::as_bytes(std::span(&group.rank, 1)));
}

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's name.
  std::shared_ptr<Group> group = std::make_shared<Group>();
};

namespace {

// The sends and receives since ncclGroupStart(), which must be one of each for every rank, all of one size.
struct Exchange {
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::size_t bytes = 0;
  std::vector<const void*> sources;
  std::vector<void*> targets;
};

thread_local Exchange exchange;

ncclResult_t queue_on(cudaStream_t stream, std::function<void()> work) {
  return enqueue(stream, std::move(work)) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

const char* ncclGetLastError(ncclComm_t) {
  return setting("EMULATED_NCCL_FAILS") != 0 ? "the emulator has no transport" : "";
}

const char* ncclGetErrorString(ncclResult_t) {
  return "remote process exited or there was a network error";
}

// The id is an abstract address, on which this process listens.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "baton-emulated-nccl-%u",
                std::random_device()());
  listener = socket(AF_UNIX, SOCK_STREAM, 0);
  const bool listens =
      bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 && listen(listener, 8) == 0;
  std::memcpy(id->internal, &address, sizeof address);
  return listens ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  if (setting("EMULATED_NCCL_FAILS") != 0) return ncclSystemError;
  sockaddr_un root{};
  std::memcpy(&root, id.internal, sizeof root);
  *communicator = new ncclComm;
  Group& group = *(*communicator)->group;
  group.rank = rank;
  group.sockets.resize(ranks);
  join(group, root);
  return group.broken ? ncclRemoteError : ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  *state = communicator->group->broken ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->group->broken = true;
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  require(type == ncclFloat32 && operation == ncclSum, "only sums of f32 are emulated");
  return queue_on(stream, [=, group = communicator->group] {
    const std::vector<std::byte> all = group->gather(source, count * sizeof(float));
    const auto* values = reinterpret_cast<const float*>(all.data());
    auto* sums = static_cast<float*>(target);
    std::fill_n(sums, count, 0.0F);
    const std::size_t ranks = group->sockets.size();
    for (std::size_t index = 0; index < ranks * count; ++index) {
      const std::size_t place = index % count;
      sums[place] +=
          values[(index / count + place * ranks / count) % ranks * count + place];  // Around a ring.
    }
  });
}

ncclResult_t ncclAllGather(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  require(type == ncclUint8, "only gathers of bytes are emulated");
  return queue_on(stream, [=, group = communicator->group] {
    const std::vector<std::byte> all = group->gather(source, count);
    std::memcpy(target, all.data(), all.size());
  });
}

ncclResult_t ncclGroupStart() {
  exchange = {};
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* source, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  require(type == ncclFloat32 && peer == std::ssize(exchange.sources),
          "only an exchange of f32 among all is emulated");
  exchange.communicator = communicator;
  exchange.stream = stream;
  exchange.bytes = count * sizeof(float);
  exchange.sources.push_back(source);
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* target, std::size_t count, ncclDataType_t, int peer, ncclComm_t, cudaStream_t) {
  require(count * sizeof(float) == exchange.bytes && peer == std::ssize(exchange.targets),
          "each send has its receive");
  exchange.targets.push_back(target);
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return queue_on(exchange.stream, [own = exchange, group = exchange.communicator->group] {
    for (int receiver = 0; receiver < std::ssize(own.sources); ++receiver) {
      const std::vector<std::byte> all = group->gather(own.sources[receiver], own.bytes);
      for (std::size_t sender = 0; receiver == group->rank && sender < own.targets.size(); ++sender) {
        std::memcpy(own.targets[sender], &all[sender * own.bytes], own.bytes);
      }
    }
  });
}
