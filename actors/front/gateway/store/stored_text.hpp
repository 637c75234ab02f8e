// A part of a stored response, as JSON text. A conversation is a chain of these, so that each turn adds only
// its own items to the store, and shares the earlier ones.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "actors/front/gateway/http/memory_budget.hpp"

namespace baton::http {

// Immutable, so any thread may use it.
class StoredText {
 public:
  // The text counts toward `budget` for as long as anything refers to it. `earlier` may be null.
  StoredText(std::shared_ptr<const StoredText> earlier, std::string own, std::shared_ptr<MemoryBudget> budget)
      : earlier_(std::move(earlier)),
        own_(std::move(own)),
        bytes_(own_.size() + (earlier_ ? earlier_->bytes_ : 0)),
        lease_(std::move(budget)) {
    own_.shrink_to_fit();
    lease_.resize(sizeof(*this) + own_.size());
  }

  // In a loop, since recursion over a long chain would overflow the stack.
  ~StoredText() {
    while (earlier_ && earlier_.use_count() == 1) earlier_ = std::shared_ptr(earlier_->earlier_);
  }

  bool counts_toward(const MemoryBudget& budget) const { return &lease_.budget() == &budget; }

  bool is(const StoredText* earlier, std::string_view own) const {
    return earlier_.get() == earlier && own_ == own;
  }

  // Both are of the whole chain.
  std::size_t bytes() const { return bytes_; }
  std::string text() const {
    std::string all(bytes_, '\0');
    for (const StoredText* link = this; link != nullptr; link = link->earlier_.get())
      std::ranges::copy(link->own_, all.data() + (link->bytes_ - link->own_.size()));
    return all;
  }

 private:
  std::shared_ptr<const StoredText> earlier_;
  std::string own_;
  std::size_t bytes_;
  MemoryLease lease_;
};

using StoredTextPtr = std::shared_ptr<const StoredText>;

}  // namespace baton::http
