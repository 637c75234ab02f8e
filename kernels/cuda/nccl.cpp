// Collectives between GPUs. They are queued on the device's stream, like any other operation.
//
// The communicator is non-blocking: no call to NCCL waits for a peer, so abort() always finds it free.
#include <nccl.h>

#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "kernels/gpu.hpp"

namespace baton::kernels {
namespace {

[[noreturn]] void fail(ncclResult_t status, const char* action) {
  throw CollectiveError(std::string("NCCL could not ") + action + ": " + ncclGetErrorString(status));
}

class NcclCollective final : public RemoteCollective {
 public:
  NcclCollective(GpuDevice& device, int rank, int size)
      : stream_(static_cast<cudaStream_t>(device.stream())), rank_(rank), size_(size) {
    const ncclResult_t status = rank == 0 ? ncclGetUniqueId(&id_) : ncclSuccess;
    if (status != ncclSuccess) fail(status, "start");
  }

  ~NcclCollective() override { abort(); }

  // Only rank 0's means anything.
  std::string address() const override { return {id_.internal, sizeof id_.internal}; }

  void connect(const std::vector<std::string>& addresses) override {
    addresses.front().copy(id_.internal, sizeof id_.internal);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    run("form the group", [&] { return ncclCommInitRankConfig(&communicator_, size_, id_, rank_, &config); });
  }

  bool is_queued() const override { return true; }

  void all_reduce(std::span<float> values) override {
    run("sum over the group", [&] {
      return ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32, ncclSum, communicator_,
                           stream_);
    });
  }

  void all_gather(std::span<std::byte> blocks) override {
    const std::size_t bytes = blocks.size() / size_;
    run("gather from the group", [&] {
      return ncclAllGather(&blocks[rank_ * bytes], blocks.data(), bytes, ncclUint8, communicator_, stream_);
    });
  }

  void check() override {
    run("reach a peer", [this] { return state(); });
  }

  // Kernels that wait for a peer give up, and leave garbage. NCCL then waits for every graph that holds one
  // of them to be destroyed, so the lock is not held meanwhile.
  void abort() override {
    std::unique_lock lock(mutex_);
    aborted_ = true;
    ncclComm_t communicator = std::exchange(communicator_, nullptr);
    lock.unlock();
    if (communicator != nullptr) ncclCommAbort(communicator);
  }

 private:
  // Returns once NCCL has queued the call's work, which nothing that follows may overtake. After a failure
  // the caller aborts.
  template <class Call>
  void run(const char* action, Call call) {
    ncclResult_t status = unless_aborted(call);
    while (status == ncclInProgress) {
      std::this_thread::yield();
      status = unless_aborted([this] { return state(); });
    }
    if (status != ncclSuccess) fail(status, action);
  }

  template <class Call>
  ncclResult_t unless_aborted(Call call) {
    const std::scoped_lock lock(mutex_);
    if (aborted_) throw CollectiveError("the collective was aborted");
    return call();
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t status = ncclCommGetAsyncError(communicator_, &state);
    return status == ncclSuccess ? state : status;
  }

  cudaStream_t stream_;
  int rank_;
  int size_;
  ncclUniqueId id_{};
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  bool aborted_ = false;
};

}  // namespace

RemoteCollective* baton_make_nccl_collective(GpuDevice& device, int rank, int size) {
  return new NcclCollective(device, rank, size);
}

}  // namespace baton::kernels
