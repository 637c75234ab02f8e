// Collectives between GPUs, through NCCL. They are queued on the device's stream, like any other operation.
//
// NCCL orders a sum by the size of the message, so with more than two ranks a token's bits would depend on
// its batch. Such groups therefore only exchange their values through NCCL, and add them up in a fixed tree.
//
// The communicator is a blocking one, since a non-blocking communicator starts a thread for each call. Only
// connect() and the first call of each kind wait for peers, and those come in the warm-up. If a peer dies
// then, the supervisor kills the group.
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "kernels/gpu.hpp"

namespace baton::kernels {
namespace {

constexpr std::size_t exchange_floats = 16 << 20;
// Up to this many floats, one all-gather of everything is quicker than two exchanges of shards.
constexpr std::size_t small_sum_floats = 32 << 10;

class NcclCollective final : public RemoteCollective {
 public:
  NcclCollective(GpuDevice& device, int rank, int size)
      : device_(device),
        stream_(static_cast<cudaStream_t>(device.stream())),
        rank_(rank),
        size_(size),
        exchange_(size > 2 ? device.allocate(exchange_floats * sizeof(float)) : nullptr) {
    if (rank == 0) run("start", [this] { return ncclGetUniqueId(&id_); });
  }

  ~NcclCollective() override { abort(); }

  // Only rank 0's address, the NCCL unique id, is used.
  std::string address() const override { return {id_.internal, sizeof id_.internal}; }

  void connect(const std::vector<std::string>& addresses) override {
    addresses.front().copy(id_.internal, sizeof id_.internal);
    run("form the group", [&] { return ncclCommInitRank(&communicator_, size_, id_, rank_); });
  }

  bool is_queued() const override { return true; }

  void all_reduce(std::span<float> values) override {
    if (size_ <= 2) {
      return run("sum over the group", [&] {
        return ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32, ncclSum, communicator_,
                             stream_);
      });
    }
    while (values.size() > small_sum_floats) {
      const std::size_t shard = std::min(values.size(), exchange_floats) / size_;
      sum_shards(values.first(shard * size_));
      values = values.subspan(shard * size_);
    }
    if (values.empty()) return;
    gather(values.data(), parts(), values.size_bytes());
    device_.add_parts(parts(), size_, values.size(), values);
  }

  void all_gather(std::span<std::byte> blocks) override {
    const std::size_t bytes = blocks.size() / size_;
    gather(&blocks[rank_ * bytes], blocks.data(), bytes);
  }

  void check() override {
    run("reach a peer", [this] {
      ncclResult_t state = ncclSuccess;
      const ncclResult_t status = ncclCommGetAsyncError(communicator_, &state);
      return status == ncclSuccess ? state : status;
    });
  }

  // Kernels that wait for a peer give up, and leave garbage. NCCL then waits for every graph that holds such
  // a kernel to be destroyed, so the lock is not held meanwhile. A call that is in progress throws when it
  // returns, and its caller then calls abort() again.
  void abort() override {
    aborted_ = true;
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    ncclComm_t communicator = std::exchange(communicator_, nullptr);
    lock.unlock();
    if (communicator != nullptr) ncclCommAbort(communicator);
  }

 private:
  float* parts() const { return reinterpret_cast<float*>(exchange_.get()); }

  void gather(const void* own, void* all, std::size_t bytes) {
    run("gather from the group",
        [&] { return ncclAllGather(own, all, bytes, ncclUint8, communicator_, stream_); });
  }

  // Each rank gets every rank's copy of one shard, adds them up, and shares the sum.
  void sum_shards(std::span<float> values) {
    const std::size_t shard = values.size() / size_;
    run("exchange shards", [&] {
      ncclResult_t status = ncclGroupStart();
      for (int peer = 0; peer < size_ && status == ncclSuccess; ++peer) {
        status = ncclSend(&values[peer * shard], shard, ncclFloat32, peer, communicator_, stream_);
        if (status == ncclSuccess)
          status = ncclRecv(parts() + peer * shard, shard, ncclFloat32, peer, communicator_, stream_);
      }
      return status == ncclSuccess ? ncclGroupEnd() : status;
    });
    device_.add_parts(parts(), size_, shard, values.subspan(rank_ * shard, shard));
    all_gather(std::as_writable_bytes(values));
  }

  // After a failure the caller aborts.
  template <class Call>
  void run(const char* action, Call call) {
    const std::scoped_lock lock(mutex_);
    const ncclResult_t status = aborted_ ? ncclSuccess : call();
    if (aborted_) throw CollectiveError("the collective was aborted");
    if (status == ncclSuccess) return;
    const std::string detail = ncclGetLastError(communicator_);
    throw CollectiveError(std::string("NCCL could not ") + action + ": " + ncclGetErrorString(status) +
                          (detail.empty() ? "" : ": " + detail));
  }

  GpuDevice& device_;
  cudaStream_t stream_;
  int rank_;
  int size_;
  Buffer exchange_;
  ncclUniqueId id_{};
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  std::atomic<bool> aborted_ = false;
};

}  // namespace

RemoteCollective* baton_make_nccl_collective(GpuDevice& device, int rank, int size) {
  return new NcclCollective(device, rank, size);
}

}  // namespace baton::kernels
