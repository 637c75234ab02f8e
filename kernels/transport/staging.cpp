#include "kernels/transport/staging.hpp"

#include <cassert>

namespace baton::kernels {

StagingPool::StagingPool(std::size_t buffer_bytes, int buffers, const Allocate& allocate)
    : buffer_bytes_(buffer_bytes) {
  assert(buffer_bytes > 0 && buffers > 0);
  for (int index = 0; index < buffers; ++index) {
    buffers_.push_back(allocate(buffer_bytes));
    free_.push_back(buffers_.back().get());
  }
}

std::optional<StagingLease> StagingPool::try_acquire(std::size_t length) {
  assert(length <= buffer_bytes_);
  if (free_.empty()) return std::nullopt;
  std::byte* start = free_.back();
  free_.pop_back();
  return StagingLease({start, [this](std::byte* buffer) { free_.push_back(buffer); }}, length);
}

}  // namespace baton::kernels
