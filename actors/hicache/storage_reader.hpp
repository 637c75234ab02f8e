// Answers lookups, and reads the pages that follow the host's hits from storage into the pool.
//
// Storage has no index: other hosts write to it too, and it has to be usable at once. So a read asks for one
// page first, and for more as long as they are there.
#pragma once

#include <deque>

#include "actors/hicache/host_index.hpp"
#include "actors/protocol.hpp"
#include "actors/runtime/context.hpp"

namespace baton::actors {

class StorageReader {
 public:
  using Read = msg::StorageReaderState::Read;

  StorageReader(HostIndex& index, Duration patience) : index_(index), patience_(patience) {}

  // Tells the room what the pool has, and reads on if it may. Returns the slots that it newly found.
  std::vector<int> look_up(Context& context, Read read, bool may_read);
  void on(Context& context, const msg::PagesRead& done);

  Time silent_since() const { return silent_since_; }
  int reads() const { return static_cast<int>(reads_.size()); }

  msg::StorageReaderState snapshot() const;
  void restore(const msg::StorageReaderState& state);

 private:
  std::vector<int> match_further(Read& read);
  bool is_being_read(const msg::PageKey& key) const;
  bool is_backed_up(Time now) const;
  void take_in(const msg::ReadPages& pages, int whole);
  msg::ReadPages claim_slots(msg::PageKeys keys, std::optional<int> parent);

  HostIndex& index_;
  Duration patience_;
  std::deque<Read> reads_;
  std::vector<Read> followers_;
  Time silent_since_{};
};

}  // namespace baton::actors
