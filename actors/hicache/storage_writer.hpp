// Writes the host pool's pages to storage, a few at a time. Only the pages being written are pinned. So if
// the disk hangs or falls behind, unwritten pages are evicted and nothing else is held up.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>

#include "actors/hicache/host_index.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"

namespace baton::actors {

class StorageWriter {
 public:
  StorageWriter(HostIndex& index, std::int64_t storage_pages)
      : index_(index), storage_pages_(storage_pages) {}

  // Queues slots that were just filled.
  void write(Context& context, std::span<const int> slots);
  // Queues slots that were cache hits. Storage evicts by age, so a page that is only ever served from the
  // pool has to be marked as used in storage now and then.
  void refresh(Context& context, std::span<const int> slots);
  void on(Context& context, const msg::PagesWritten& written);
  // Notes that the files of these slots' pages are about to be removed. Such a page is written again only
  // after its next hit.
  void note_removal(const std::function<bool(int slot)>& is_removed);

  std::int64_t storage_pages() const { return storage_pages_; }
  Time writing_since() const { return Time(state_.writing_since()); }
  int pending() const { return static_cast<int>(backlog_.size()) + state_.writing().slots_size(); }
  const std::string& error() const { return state_.error(); }

  msg::StorageWriterState snapshot() const;
  void restore(const msg::StorageWriterState& state);

 private:
  using Copy = msg::StorageWriterState::Copy;

  // The entry for the page that the slot holds now. An entry for an earlier page is reset.
  Copy& copy_of(int slot);
  void queue(int slot);
  void write_next(Context& context);

  HostIndex& index_;
  std::int64_t storage_pages_;
  std::deque<int> backlog_;
  msg::StorageWriterState state_;  // Without the backlog.
};

}  // namespace baton::actors
