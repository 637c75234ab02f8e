// The front's one memory budget. Everything that a client can make the front hold is leased from it: buffers,
// bodies, the working memory of parsing, prompts, grammars, and answers that have not been sent yet.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace baton::http {

// What a lease is for. Each value is how many eighths of the budget may be in use for such a lease to grow.
// So large requests cannot crowd out the answers that are under way, and neither can crowd out small
// requests.
enum class Use : std::uint8_t { large_request = 6, large_answer = 7, small = 8 };

// Safe from any thread.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }
  std::size_t limit_for(Use use) const { return limit_ / 8 * static_cast<std::size_t>(use); }
  std::size_t used() const { return used_; }
  bool has(std::size_t bytes, Use use) const { return used_ + bytes <= limit_for(use); }

 private:
  friend class MemoryLease;

  const std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

// Gives its bytes back when it is destroyed, on any thread.
class MemoryLease {
 public:
  explicit MemoryLease(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}
  MemoryLease(MemoryLease&& other) noexcept : MemoryLease(other.budget_) { std::swap(bytes_, other.bytes_); }
  MemoryLease& operator=(MemoryLease&&) = delete;
  ~MemoryLease() { resize(0); }

  std::size_t bytes() const { return bytes_; }
  const MemoryBudget& budget() const { return *budget_; }

  // For memory that is about to be taken. False, with no change, if the budget has too little for this use.
  [[nodiscard]] bool try_resize(std::size_t bytes, Use use) {
    if (bytes <= bytes_) {
      resize(bytes);
      return true;
    }
    std::size_t used = budget_->used_;
    do {
      if (used + (bytes - bytes_) > budget_->limit_for(use)) return false;
    } while (!budget_->used_.compare_exchange_weak(used, used + (bytes - bytes_)));
    bytes_ = bytes;
    return true;
  }

  // For memory that is held already. It may overdraw the budget, which then refuses all growth.
  void resize(std::size_t bytes) {
    if (bytes == bytes_) return;
    budget_->used_ += bytes - std::exchange(bytes_, bytes);
  }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  std::size_t bytes_ = 0;
};

}  // namespace baton::http
