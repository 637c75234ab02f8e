// A GPU's compute stream, with its fences, its graphs, and the pinned memory that uploads and downloads pass
// through. kernels/device.hpp says what each call promises.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "kernels/cuda/runtime.hpp"

namespace baton::kernels::cuda {

class Queue {
 public:
  ~Queue();

  cudaStream_t stream() const { return stream_.get(); }

  void upload(std::span<const std::byte> host, void* target);
  void download(const void* source, std::span<std::byte> host);

  std::uint64_t fence();
  bool has_passed(std::uint64_t fence);
  void synchronize();
  std::uint64_t progress() const { return reached_.read(); }
  bool has_queued_work() const { return reached_.read() < queued_; }

  void replay(int key, const std::function<void()>& work);
  void forget_replays() { graphs_.clear(); }

 private:
  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct StagedCopy {
    PinnedMemory pinned;
    std::size_t capacity = 0;
    std::span<std::byte> deliver_to;  // Empty for an upload.
  };

  struct Fence {
    Event event;
    std::vector<StagedCopy> copies;  // The copies queued since the previous fence.
  };

  // Pinned memory that stays taken until the next fence has passed.
  std::byte* stage(std::size_t bytes, std::span<std::byte> deliver_to);
  void retire_passed_fences();
  Graph record(const std::function<void()>& work);

  Stream stream_ = make_stream(false);
  std::multimap<std::size_t, PinnedMemory> spare_memory_;  // By capacity. Pinning anew takes milliseconds.
  std::vector<StagedCopy> copies_;
  std::deque<Fence> fences_;
  std::uint64_t passed_ = 0;
  // The GPU itself notes the last fence that it has reached, so the watchdog need not rely on the thread that
  // polls.
  PinnedWord reached_;
  std::atomic<std::uint64_t> queued_ = 0;
  std::map<int, Graph> graphs_;  // Null for a key that has been run once.
  bool recording_ = false;
};

}  // namespace baton::kernels::cuda
