#include "actors/hicache/storage_reader.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// Few enough that a disk of ordinary speed answers well within a room's patience.
constexpr int most_pages_in_a_read = 8;
constexpr int most_reads = 64;

}  // namespace

std::vector<int> StorageReader::look_up(Context& context, Read read, bool may_read) {
  const msg::PageKeys keys = msg::keys_in(read.lookup().keys());
  std::vector<int> slots = index_.match(keys);
  const msg::PageKeys missing = keys.subspan(slots.size());
  const int wanted = std::clamp(2 * read.pages().slots_size(), 1, most_pages_in_a_read);
  read.clear_pages();
  if (may_read && context.now() < Time(read.until()) && !is_backed_up(context.now())) {
    *read.mutable_pages() = claim_slots(missing.first(std::min<std::size_t>(wanted, missing.size())),
                                        slots.empty() ? std::nullopt : std::optional(slots.back()));
  }

  auto found = msg::about<msg::Found>(read.lookup().attempt());
  found.set_pages(static_cast<int>(slots.size()));
  found.set_more_to_come(!read.pages().slots().empty());
  context.send(room(read.front(), msg::request_of(found.attempt())), found);
  if (found.more_to_come()) {
    if (reads_.empty()) silent_since_ = context.now();
    context.send(disk_edge(context.process()), read.pages());
    reads_.push_back(std::move(read));
  }
  return slots;
}

void StorageReader::on(Context& context, const msg::PagesRead& done) {
  Read read = std::move(reads_.front());
  reads_.pop_front();
  silent_since_ = context.now();
  const msg::PageKeys keys = msg::keys_in(read.pages().keys());
  for (int index = 0; index < std::ssize(keys); ++index) {
    const int slot = read.pages().slots(index);
    index_[slot].pins -= 1;
    if (index < done.pages() && !index_.find(keys[index])) {
      index_.list(slot, keys[index]);
      index_[slot].is_whole = true;
      index_[slot].from_storage = true;
    } else {
      index_.discard(slot);
    }
  }
  const bool found_all = done.pages() == std::ssize(keys);
  look_up(context, std::move(read), found_all);
}

// Then nobody new waits for the disk.
bool StorageReader::is_backed_up(Time now) const {
  return reads() >= most_reads || (!reads_.empty() && now - silent_since_ >= patience_);
}

// They are not listed until they are read, so a disk that hangs keeps no rank from saving the same pages.
msg::ReadPages StorageReader::claim_slots(msg::PageKeys keys, std::optional<int> parent) {
  msg::ReadPages pages;
  for (const msg::PageKey& key : keys) {
    if (index_.find(key)) break;
    parent = index_.claim(parent);
    if (!parent) break;
    pages.mutable_keys()->append(msg::as_field(key));
    pages.add_slots(*parent);
  }
  return pages;
}

msg::StorageReaderState StorageReader::snapshot() const {
  msg::StorageReaderState state;
  state.mutable_reads()->Assign(reads_.begin(), reads_.end());
  state.set_silent_since(silent_since_.count());
  return state;
}

void StorageReader::restore(const msg::StorageReaderState& state) {
  reads_.assign(state.reads().begin(), state.reads().end());
  silent_since_ = Time(state.silent_since());
}

}  // namespace baton::actors
