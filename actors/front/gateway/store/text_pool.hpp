// One tenant's stored texts. Asking for a text that exists already gives that one, so a conversation that
// comes back from another gateway takes memory only for the turns that are new here.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "actors/front/gateway/store/stored_text.hpp"

namespace baton::http {

class TextPool {
 public:
  // The memory of the texts that anything still refers to.
  std::size_t bytes() const { return budget_->used(); }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

  // `earlier` is null, or a text of this pool.
  StoredTextPtr text(StoredTextPtr earlier, std::string_view own) {
    const std::size_t key = std::hash<std::string_view>()(own) ^ std::hash<StoredTextPtr>()(earlier);
    if (StoredTextPtr known = texts_[key].lock(); known && known->is(earlier.get(), own)) return known;
    auto made = std::make_shared<const StoredText>(std::move(earlier), std::string(own), budget_);
    texts_[key] = made;
    if (texts_.size() > 2 * texts_after_sweep_) sweep();
    return made;
  }

 private:
  // Forgets the texts that are gone.
  void sweep() {
    std::erase_if(texts_, [](const auto& entry) { return entry.second.expired(); });
    texts_after_sweep_ = texts_.size();
  }

  std::shared_ptr<MemoryBudget> budget_ = std::make_shared<MemoryBudget>(0);  // It only counts.
  std::unordered_map<std::size_t, std::weak_ptr<const StoredText>> texts_;
  std::size_t texts_after_sweep_ = 0;
};

}  // namespace baton::http
