#include "kernels/cuda/queue.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <utility>

#include "kernels/cuda/launches.hpp"

namespace baton::kernels::cuda {

Queue::~Queue() {
  cudaStreamSynchronize(stream());  // Queued copies still use the pinned memory.
}

void Queue::upload(std::span<const std::byte> host, void* target) {
  if (host.empty()) return;
  std::byte* pinned = stage(host.size(), {});
  std::copy(host.begin(), host.end(), pinned);
  check(cudaMemcpyAsync(target, pinned, host.size(), cudaMemcpyHostToDevice, stream()), "upload");
}

void Queue::download(const void* source, std::span<std::byte> host) {
  if (host.empty()) return;
  check(cudaMemcpyAsync(stage(host.size(), host), source, host.size(), cudaMemcpyDeviceToHost, stream()),
        "download");
}

std::byte* Queue::stage(std::size_t bytes, std::span<std::byte> deliver_to) {
  assert(!recording_);
  const std::size_t capacity = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
  auto spare = spare_memory_.extract(capacity);
  PinnedMemory pinned = spare ? std::move(spare.mapped()) : allocate_pinned(capacity);
  return copies_.emplace_back(StagedCopy{std::move(pinned), capacity, deliver_to}).pinned.get();
}

std::uint64_t Queue::fence() {
  if (!recording_) {
    retire_passed_fences();
    fences_.push_back({make_event(), std::exchange(copies_, {})});
    queued_ = passed_ + fences_.size();
    launch_set(stream(), reached_.address(), queued_);
    check(cudaEventRecord(fences_.back().event.get(), stream()), "queue a fence");
  }
  return passed_ + fences_.size();
}

bool Queue::has_passed(std::uint64_t fence) {
  retire_passed_fences();
  return passed_ >= fence;
}

// One fence at a time, so that progress shows.
void Queue::synchronize() {
  fence();
  while (!fences_.empty()) {
    check(cudaEventSynchronize(fences_.front().event.get()), "run its queue");
    retire_passed_fences();
  }
}

void Queue::retire_passed_fences() {
  while (!fences_.empty()) {
    const cudaError_t status = cudaEventQuery(fences_.front().event.get());
    if (status == cudaErrorNotReady) return;
    check(status, "run its queue");
    for (StagedCopy& copy : fences_.front().copies) {
      std::copy_n(copy.pinned.get(), copy.deliver_to.size(), copy.deliver_to.begin());
      spare_memory_.emplace(copy.capacity, std::move(copy.pinned));
    }
    fences_.pop_front();
    ++passed_;
  }
}

// The first run is not recorded: it loads kernels, picks algorithms and connects NCCL's channels, none of
// which belongs in a graph.
void Queue::replay(int key, const std::function<void()>& work) {
  const auto [entry, is_first] = graphs_.try_emplace(key);
  if (is_first) return work();
  if (!entry->second) entry->second = record(work);
  check(cudaGraphLaunch(entry->second.get(), stream()), "launch a graph");
}

Queue::Graph Queue::record(const std::function<void()>& work) {
  // Thread-local, so that the thread which moves KV may go on waiting for its own stream.
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "start to record a graph");
  recording_ = true;
  work();
  recording_ = false;
  cudaGraph_t recorded = nullptr;
  check(cudaStreamEndCapture(stream(), &recorded), "record a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, recorded, 0), "prepare a graph");
  return Graph(graph);
}

}  // namespace baton::kernels::cuda
