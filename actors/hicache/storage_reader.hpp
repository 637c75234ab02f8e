// Answers rooms' lookups. It matches a prompt against the host pool, and prefetches the pages after that
// match from storage into the pool.
//
// Storage has no index, because other hosts write to it too, and it has to be usable right after a start. So
// a lookup reads one page first, and then more for as long as the pages exist. For a model with state, it
// also reads the periodic state checkpoints on its way, in case time runs out. At the end it looks for a
// checkpoint after each page, from the last page backwards.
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

  // Tells the room how many pages the pool has, and starts the next read from storage if `may_read`. Returns
  // the slots that were newly matched.
  std::vector<int> look_up(Context& context, Read read, bool may_read);
  void on(Context& context, const msg::PagesRead& done);

  Time silent_since() const { return silent_since_; }
  int reads() const { return static_cast<int>(reads_.size()); }

  msg::StorageReaderState snapshot() const;
  void restore(const msg::StorageReaderState& state);

 private:
  // The pages to read next, and the slot of their parent page.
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
