// A vector for the tokenizer's large hash tables. Their lookups are scattered, so on small pages most of them
// would miss the TLB as well as the cache.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

namespace baton::model {

template <typename Item>
struct HugePageAllocator {
  using value_type = Item;

  HugePageAllocator() = default;
  template <typename Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}

  Item* allocate(std::size_t count) {
    const std::size_t bytes = count * sizeof(Item);
    if (bytes < huge_page / 4) return std::allocator<Item>().allocate(count);
    const std::size_t rounded = (bytes + huge_page - 1) / huge_page * huge_page;
    void* memory = ::operator new (rounded, std::align_val_t{huge_page});
    madvise(memory, rounded, MADV_HUGEPAGE);  // Only a hint.
    return static_cast<Item*>(memory);
  }

  void deallocate(Item* items, std::size_t count) {
    if (count * sizeof(Item) < huge_page / 4) return std::allocator<Item>().deallocate(items, count);
    ::operator delete (items, std::align_val_t{huge_page});
  }

  bool operator==(const HugePageAllocator&) const = default;

 private:
  static constexpr std::size_t huge_page = 2 << 20;
};

template <typename Item>
using HugePageVector = std::vector<Item, HugePageAllocator<Item>>;

}  // namespace baton::model
