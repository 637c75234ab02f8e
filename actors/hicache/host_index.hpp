// Which page is in which slot of the host's pool. It grows as slots come into use, so a large pool costs
// nothing at the start.
//
// A page is kept colder than the page before it, without which it is useless, so that it is evicted first.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "actors/hicache/recency.hpp"
#include "messages/cache_state.pb.h"
#include "messages/page_key.hpp"

namespace baton::actors {

class HostIndex {
 public:
  struct Slot {
    msg::PageKey key;
    bool is_listed = false;  // It can be found by its key.
    bool is_whole = false;   // It holds that page.
    int pins = 0;
    bool from_storage = false;  // And not fetched since.
  };

  explicit HostIndex(int capacity) : capacity_(capacity) {}

  int capacity() const { return capacity_; }
  int listed() const { return static_cast<int>(by_key_.size()); }
  Slot& operator[](int slot) { return slots_[slot]; }
  const Slot& operator[](int slot) const { return slots_[slot]; }

  std::optional<int> find(const msg::PageKey& key) const;
  // The slots of the longest start of `keys` that is whole. Each is touched in turn.
  std::vector<int> match(msg::PageKeys keys, std::optional<int> parent = {});
  // How long a start of such a match a sequence can go on from.
  int resumable(msg::PageKeys matched, int state_pages) const;
  // The slots of the snapshot that follows this page, touched likewise.
  std::vector<int> match_checkpoint(const msg::PageKey& page, int state_pages);

  // An empty slot with one pin. It evicts the coldest page without a pin, if that is colder than `parent`.
  std::optional<int> claim(std::optional<int> parent);
  // Lists a claimed slot under a key that no other has.
  void list(int slot, const msg::PageKey& key);
  // Makes it just colder than `parent`, or else the warmest.
  void touch(int slot, std::optional<int> parent);
  // For a slot without a pin.
  void discard(int slot);
  // Unlists every page. A slot keeps its content for those who have it pinned, and for storage.
  void flush();
  // The same for these pages alone.
  void forget(msg::PageKeys keys);

  msg::HostIndexState snapshot() const;
  void restore(const msg::HostIndexState& state);

 private:
  std::optional<int> victim_colder_than(std::optional<int> limit) const;

  int capacity_;
  std::vector<Slot> slots_;
  std::unordered_map<msg::PageKey, int> by_key_;
  Recency recency_;
};

}  // namespace baton::actors
