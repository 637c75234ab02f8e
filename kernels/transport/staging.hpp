// The staging buffers of KV transfers: a fixed pool of equal buffers, and the lease that holds one buffer.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/device.hpp"

namespace baton::kernels {

// Gives its buffer back when destroyed. That must happen on the thread of the pool or link that lent the
// buffer, and before the lender is destroyed.
class [[nodiscard]] StagingLease {
 public:
  // The deleter of `start` gives the buffer back.
  StagingLease(Buffer start, std::size_t length, bool is_ipc = false)
      : start_(std::move(start)), length_(length), is_ipc_(is_ipc) {}

  // Whether it is GPU memory that two processes share.
  bool is_ipc() const { return is_ipc_; }
  std::span<std::byte> bytes() const { return {borrowed_ ? borrowed_.get() : start_.get(), length_}; }

  // Makes bytes() point at `bytes`, which saves copying them into the buffer. The buffer stays leased, so the
  // pool still bounds how many messages are held.
  void stand_for(Buffer bytes) { borrowed_ = std::move(bytes); }

 private:
  Buffer start_;
  std::size_t length_;
  bool is_ipc_;
  Buffer borrowed_;
};

class StagingPool {
 public:
  using Allocate = std::function<Buffer(std::size_t)>;

  StagingPool(std::size_t buffer_bytes, int buffers, const Allocate& allocate);
  StagingPool(const StagingPool&) = delete;
  StagingPool& operator=(const StagingPool&) = delete;

  std::size_t buffer_bytes() const { return buffer_bytes_; }

  // Leases the first `length` bytes of a free buffer, which is aligned for any scalar type.
  std::optional<StagingLease> try_acquire(std::size_t length);

 private:
  std::size_t buffer_bytes_;
  std::vector<Buffer> buffers_;
  std::vector<std::byte*> free_;
};

}  // namespace baton::kernels
