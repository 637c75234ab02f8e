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
  // A tenant's view of `whole`. Its leases come from there.
  explicit MemoryBudget(std::shared_ptr<MemoryBudget> whole)
      : limit_(whole->limit()), whole_(std::move(whole)) {}

  void set_share(double share) { share_ = share; }

  std::size_t limit() const { return limit_; }
  std::size_t limit_for(Use use) const { return limit_ / 8 * static_cast<std::size_t>(use); }
  std::size_t used() const { return whole_ ? whole_->used_ : used_; }
  bool has(std::size_t bytes, Use use) const { return used() + bytes <= limit_for(use); }

 private:
  friend class MemoryLease;

  // Memory cannot be taken back. So a tenant beyond its share leaves the others a quarter of what large
  // requests may use, unless the lease that grows is about all that it has.
  std::size_t ceiling(std::size_t held, std::size_t wanted, Use use) const {
    constexpr std::size_t little = 1 << 20;
    const std::size_t crowded = limit_for(Use::large_request) / 4 * 3;
    const bool is_over_share =
        static_cast<double>(used_ - held + wanted) > share_ * static_cast<double>(crowded);
    return whole_ && is_over_share && used_ > held + little ? crowded : limit_for(use);
  }

  const std::size_t limit_;
  const std::shared_ptr<MemoryBudget> whole_;
  std::atomic<double> share_ = 1;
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
    const std::size_t ceiling = budget_->ceiling(bytes_, bytes, use);
    std::atomic<std::size_t>& in_all = budget_->whole_ ? budget_->whole_->used_ : budget_->used_;
    std::size_t used = in_all;
    do {
      if (used + (bytes - bytes_) > ceiling) return false;
    } while (!in_all.compare_exchange_weak(used, used + (bytes - bytes_)));
    if (budget_->whole_) budget_->used_ += bytes - bytes_;
    bytes_ = bytes;
    return true;
  }

  // For memory that is held already. It may overdraw the budget, which then refuses all growth.
  void resize(std::size_t bytes) {
    if (bytes == bytes_) return;
    if (budget_->whole_) budget_->whole_->used_ += bytes - bytes_;
    budget_->used_ += bytes - std::exchange(bytes_, bytes);
  }

  void move_to(std::shared_ptr<MemoryBudget> budget) {
    const std::size_t bytes = bytes_;
    resize(0);
    budget_ = std::move(budget);
    resize(bytes);
  }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  std::size_t bytes_ = 0;
};

}  // namespace baton::http
