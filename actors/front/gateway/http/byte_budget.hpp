// A bound on the memory that request bodies take together.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace baton::http {

// The bytes that are still free. Must outlive its leases.
using ByteBudget = std::atomic<std::ptrdiff_t>;

// Gives its bytes back when it is destroyed, on any thread.
class ByteLease {
 public:
  explicit ByteLease(ByteBudget& budget) : budget_(&budget) {}
  ByteLease(ByteLease&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  ByteLease& operator=(ByteLease&&) = delete;
  ~ByteLease() { *budget_ += bytes_; }

  // Returns false if the growth overdraws the budget. The holder must then destroy the lease.
  [[nodiscard]] bool grow_to(std::size_t bytes) {
    const std::ptrdiff_t more = static_cast<std::ptrdiff_t>(bytes) - bytes_;
    bytes_ += more;
    return (*budget_ -= more) >= 0;
  }

 private:
  ByteBudget* budget_;
  std::ptrdiff_t bytes_ = 0;
};

}  // namespace baton::http
