#include "actors/hicache/storage_reader.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// Few enough that a disk of ordinary speed answers well within a room's patience.
constexpr int most_pages_in_a_read = 8;
constexpr std::size_t most_waiting = 256;

// Storage had only the first `whole` pages of the last read.
void skip_what_is_absent(StorageReader::Read& read, int whole) {
  if (read.reads_interval()) {
    read.set_reads_interval(false);
  } else if (read.has_pages_before_checkpoint()) {
    read.set_pages_before_checkpoint(read.pages_before_checkpoint() - 1);
  } else {
    read.set_pages_before_checkpoint(read.found() + whole);
  }
}

}  // namespace

std::vector<int> StorageReader::look_up(Context& context, Read read, bool may_read) {
  std::vector<int> slots = match_further(read);
  may_read = may_read && context.now() < Time(read.until()) && !is_backed_up(context.now());
  const Missing missing = may_read ? next_missing(read) : Missing();
  if (!missing.keys.empty() && is_being_read(missing.keys.front())) {
    tell_room(context, read, true);
    followers_.push_back(std::move(read));
    return slots;
  }

  *read.mutable_pages() = claim_slots(missing.keys, missing.parent);
  tell_room(context, read, !read.pages().slots().empty());
  if (read.pages().slots().empty()) return slots;
  if (reads_.empty()) silent_since_ = context.now();
  context.send(disk_edge(context.process()), read.pages());
  reads_.push_back(std::move(read));
  return slots;
}

// Every room that waits gets a Found, which tells it that the disk is alive.
void StorageReader::on(Context& context, const msg::PagesRead& done) {
  Read read = std::move(reads_.front());
  reads_.pop_front();
  silent_since_ = context.now();
  take_in(read.pages(), done.pages());
  for (const Read& queued : reads_) tell_room(context, queued, true);
  if (done.pages() < read.pages().slots_size()) skip_what_is_absent(read, done.pages());
  look_up(context, std::move(read), true);
  for (Read& follower : std::exchange(followers_, {})) look_up(context, std::move(follower), true);
}

void StorageReader::take_in(const msg::ReadPages& pages, int whole) {
  const msg::PageKeys keys = msg::keys_in(pages.keys());
  for (int index = 0; index < std::ssize(keys); ++index) {
    const int slot = pages.slots(index);
    index_[slot].pins -= 1;
    if (index < whole && !index_.find(keys[index])) {
      index_.list(slot, keys[index]);
      index_[slot].is_whole = true;
      index_[slot].from_storage = true;
    } else {
      index_.discard(slot);
    }
  }
}

// Continues from the last page that was matched. It starts over only if that page is gone: of the matched
// pages, the last is evicted first.
std::vector<int> StorageReader::match_further(Read& read) {
  const msg::PageKeys keys = msg::keys_in(read.lookup().keys());
  const std::optional<int> parent = read.found() == 0 ? std::nullopt : index_.find(keys[read.found() - 1]);
  if (parent != read.last_slot()) read.set_found(0);
  std::vector<int> slots =
      index_.match(keys.subspan(read.found()), read.found() == 0 ? std::nullopt : parent);
  read.set_found(read.found() + static_cast<int>(slots.size()));
  if (!slots.empty()) read.set_last_slot(slots.back());
  if (const int pages = resumable(read); pages > 0) {
    for (const int slot : index_.match_checkpoint(keys[pages - 1], state_pages_)) slots.push_back(slot);
  }
  return slots;
}

int StorageReader::resumable(const Read& read) const {
  return index_.resumable(msg::keys_in(read.lookup().keys()).first(read.found()), state_pages_);
}

StorageReader::Missing StorageReader::next_missing(Read& read) const {
  const msg::PageKeys keys = msg::keys_in(read.lookup().keys());
  const int found = read.found();
  if (read.reads_interval() && read.last_interval() <= found) {
    if (Missing rest = missing_checkpoint(read, read.last_interval()); !rest.keys.empty()) return rest;
  }
  read.set_reads_interval(false);
  if (read.has_pages_before_checkpoint() || found == std::ssize(keys)) {
    read.set_pages_before_checkpoint(
        read.has_pages_before_checkpoint() ? std::min(read.pages_before_checkpoint(), found) : found);
    return missing_checkpoint(read, read.pages_before_checkpoint());
  }
  if (const int interval = found - found % msg::state_checkpoint_interval(state_pages_);
      interval > read.last_interval()) {
    read.set_last_interval(interval);
    Missing checkpoint = missing_checkpoint(read, interval);
    read.set_reads_interval(!checkpoint.keys.empty());
    if (read.reads_interval()) return checkpoint;
  }
  const std::size_t most = std::clamp(2 * read.pages().slots_size(), 1, most_pages_in_a_read);
  const msg::PageKeys next = keys.subspan(found, std::min(most, keys.size() - found));
  return {{next.begin(), next.end()}, found == 0 ? std::nullopt : std::optional(read.last_slot())};
}

// A checkpoint can have hundreds of pages, so this is the next piece of it. The piece's parent is the page
// before it, so that it does not evict the earlier pieces.
StorageReader::Missing StorageReader::missing_checkpoint(const Read& read, int pages) const {
  if (pages <= resumable(read)) return {};
  const msg::PageKey& page = msg::keys_in(read.lookup().keys())[pages - 1];
  Missing missing{{}, index_.find(page)};
  for (const msg::PageKey& key : msg::state_checkpoint_keys(page, state_pages_)) {
    const std::optional<int> slot = index_.find(key);
    if (slot && missing.keys.empty()) missing.parent = slot;
    if (!slot && std::ssize(missing.keys) < most_pages_in_a_read) missing.keys.push_back(key);
  }
  return missing;
}

void StorageReader::tell_room(Context& context, const Read& read, bool more_to_come) const {
  auto found = msg::about<msg::Found>(read.lookup().attempt());
  found.set_pages(resumable(read));
  found.set_more_to_come(more_to_come);
  context.send(room(read.front(), msg::request_of(found.attempt())), found);
}

bool StorageReader::is_being_read(const msg::PageKey& key) const {
  const auto brings_it = [&](const Read& read) {
    return std::ranges::count(msg::keys_in(read.pages().keys()), key) > 0;
  };
  return std::ranges::any_of(reads_, brings_it);
}

// While the disk is backed up, new lookups do not wait for it.
bool StorageReader::is_backed_up(Time now) const {
  return reads_.size() + followers_.size() >= most_waiting ||
         (!reads_.empty() && now - silent_since_ >= patience_);
}

// The slots are not listed until they are read, so a disk that hangs does not keep ranks from saving the same
// pages.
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
  state.mutable_followers()->Assign(followers_.begin(), followers_.end());
  state.set_silent_since(silent_since_.count());
  return state;
}

void StorageReader::restore(const msg::StorageReaderState& state) {
  reads_.assign(state.reads().begin(), state.reads().end());
  followers_.assign(state.followers().begin(), state.followers().end());
  silent_since_ = Time(state.silent_since());
}

}  // namespace baton::actors
