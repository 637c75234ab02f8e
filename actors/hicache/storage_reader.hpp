// Answers lookups, and reads the pages that follow the host's hits from storage into the pool.
//
// Storage has no index: other hosts write to it too, and it has to be usable at once. So a read asks for one
// page first, and for more as long as they are there. For a model with state it reads the regular snapshots
// on its way, in case time runs out, and at the end it tries the snapshot after each page, from the last.
#pragma once

#include <deque>

#include "actors/hicache/host_index.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"

namespace baton::actors {

class StorageReader {
 public:
  using Read = msg::StorageReaderState::Read;

  StorageReader(HostIndex& index, int state_pages, Duration patience)
      : index_(index), state_pages_(state_pages), patience_(patience) {}

  // Tells the room what the pool has, and reads on if it may. Returns the slots that it newly found.
  std::vector<int> look_up(Context& context, Read read, bool may_read);
  void on(Context& context, const msg::PagesRead& done);

  Time silent_since() const { return silent_since_; }
  int reads() const { return static_cast<int>(reads_.size()); }

  msg::StorageReaderState snapshot() const;
  void restore(const msg::StorageReaderState& state);

 private:
  // What to read next, and the slot of the page before it.
  struct Missing {
    std::vector<msg::PageKey> keys;
    std::optional<int> parent;
  };

  std::vector<int> match_further(Read& read);
  int resumable(const Read& read) const;
  Missing next_missing(Read& read) const;
  Missing missing_checkpoint(const Read& read, int pages) const;
  void tell_room(Context& context, const Read& read, bool more_to_come) const;
  bool is_being_read(const msg::PageKey& key) const;
  bool is_backed_up(Time now) const;
  void take_in(const msg::ReadPages& pages, int whole);
  msg::ReadPages claim_slots(msg::PageKeys keys, std::optional<int> parent);

  HostIndex& index_;
  int state_pages_;
  Duration patience_;
  std::deque<Read> reads_;
  std::vector<Read> followers_;
  Time silent_since_{};
};

}  // namespace baton::actors
