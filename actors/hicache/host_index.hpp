// The index of the host tier: which page is in which slot of the host pool, in LRU order from cold to warm.
// The index grows as slots come into use, so a large pool costs nothing at the start.
//
// A page is useless without its parent, the page before it in the sequence. So a page is kept colder than its
// parent, and is evicted first.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "actors/hicache/lru_list.hpp"
#include "messages/cache_state.pb.h"
#include "messages/page_key.hpp"

namespace baton::actors {

class HostIndex {
 public:
  struct Slot {
    msg::PageKey key;
    bool is_listed = false;  // The slot can be found by its key.
    bool is_whole = false;   // The page has been copied into the slot completely.
    int pins = 0;
    bool from_storage = false;  // The page was read from storage, and no group has fetched it since.
  };

  explicit HostIndex(int capacity) : capacity_(capacity) {}

  int capacity() const { return capacity_; }
  int listed() const { return static_cast<int>(by_key_.size()); }
  Slot& operator[](int slot) { return slots_[slot]; }
  const Slot& operator[](int slot) const { return slots_[slot]; }

  std::optional<int> find(const msg::PageKey& key) const;
  // The slots of the longest prefix of `keys` whose pages are all complete. Each slot is touched in turn.
  std::vector<int> match(msg::PageKeys keys, std::optional<int> parent = {});
  // How many pages of such a match a sequence can resume from: see msg::resumable().
  int resumable(msg::PageKeys matched, int state_pages) const;
  // The slots of the state checkpoint that follows this page. They are touched as in match().
  std::vector<int> match_checkpoint(const msg::PageKey& page, int state_pages);

  // Returns an empty slot with one pin. If no slot is free, evicts the coldest unpinned page, provided that
  // the page is colder than `parent`.
  std::optional<int> claim(std::optional<int> parent);
  // Lists a claimed slot under a key. No other slot may have that key.
  void list(int slot, const msg::PageKey& key);
  // Makes the slot just colder than `parent`, or the warmest slot if there is no parent.
  void touch(int slot, std::optional<int> parent);
  // Empties a slot, which must have no pin.
  void discard(int slot);
  // Unlists every page. A slot keeps its content for the copies that have pinned it, and for a pending write
  // to storage.
  void flush();
  // Unlists only these pages, as flush() does.
  void forget(msg::PageKeys keys);

  msg::HostIndexState snapshot() const;
  void restore(const msg::HostIndexState& state);

 private:
  std::optional<int> victim_colder_than(std::optional<int> limit) const;

  int capacity_;
  std::vector<Slot> slots_;
  std::unordered_map<msg::PageKey, int> by_key_;
  LruList recency_;
};

}  // namespace baton::actors
