#include "actors/hicache/storage_writer.hpp"

namespace baton::actors {
namespace {

constexpr int most_pages_in_a_write = 8;
// A page that is in use is marked as used this many times in the time that it takes to fill storage once.
constexpr int marks_per_turnover = 16;

}  // namespace

void StorageWriter::write(Context& context, std::span<const int> slots) {
  if (storage_pages_ == 0) return;
  state_.set_pages_saved(state_.pages_saved() + std::ssize(slots));
  for (const int slot : slots) {
    copy_of(slot).set_is_new(true);
    queue(slot);
  }
  write_next(context);
}

void StorageWriter::refresh(Context& context, std::span<const int> slots) {
  if (storage_pages_ == 0) return;
  for (const int slot : slots) {
    if (copy_of(slot).is_new() || copy_of(slot).fresh_until() <= state_.pages_saved()) queue(slot);
  }
  write_next(context);
}

// After a failed write the pages' entries are unchanged, so the next hit on a page tries the write again.
void StorageWriter::on(Context& context, const msg::PagesWritten& written) {
  for (const int slot : state_.writing().slots()) {
    index_[slot].pins -= 1;
    if (!written.error().empty()) continue;
    copy_of(slot).set_is_new(false);
    copy_of(slot).set_fresh_until(state_.pages_saved() + storage_pages_ / marks_per_turnover + 1);
  }
  state_.clear_writing();
  if (written.error().empty() && !error().empty()) {
    context.log(Severity::info, "storage takes pages again");
  } else if (!written.error().empty() && error().empty()) {
    context.log(Severity::warning, "storage takes no pages, and requests go on without: " + written.error());
  }
  state_.set_error(written.error());
  write_next(context);
}

void StorageWriter::note_removal(const std::function<bool(int slot)>& is_removed) {
  std::erase_if(backlog_, is_removed);
  for (int slot = 0; slot < state_.copies_size(); ++slot) {
    if (is_removed(slot)) state_.mutable_copies(slot)->Clear();
  }
}

StorageWriter::Copy& StorageWriter::copy_of(int slot) {
  while (state_.copies_size() <= slot) state_.add_copies();
  Copy& copy = *state_.mutable_copies(slot);
  if (const std::string key = msg::as_field(index_[slot].key); copy.key() != key) {
    copy.set_key(key);
    copy.set_is_new(false);
    copy.set_fresh_until(0);
  }
  return copy;
}

void StorageWriter::queue(int slot) {
  if (copy_of(slot).queued()) return;
  copy_of(slot).set_queued(true);
  backlog_.push_back(slot);
}

void StorageWriter::write_next(Context& context) {
  if (state_.has_writing()) return;
  msg::WritePages pages;
  for (; !backlog_.empty() && pages.slots_size() < most_pages_in_a_write; backlog_.pop_front()) {
    HostIndex::Slot& slot = index_[backlog_.front()];
    copy_of(backlog_.front()).set_queued(false);
    if (!slot.is_whole) continue;  // The page was evicted while it was queued.
    slot.pins += 1;
    pages.mutable_keys()->append(msg::as_field(slot.key));
    pages.add_slots(backlog_.front());
    pages.add_replace(copy_of(backlog_.front()).is_new());
  }
  if (pages.slots().empty()) return;
  *state_.mutable_writing() = pages;
  state_.set_writing_since(context.now().count());
  context.send(disk_edge(context.process()), std::move(pages));
}

msg::StorageWriterState StorageWriter::snapshot() const {
  msg::StorageWriterState state = state_;
  state.mutable_backlog()->Assign(backlog_.begin(), backlog_.end());
  return state;
}

void StorageWriter::restore(const msg::StorageWriterState& state) {
  backlog_.assign(state.backlog().begin(), state.backlog().end());
  state_ = state;
  state_.clear_backlog();
}

}  // namespace baton::actors
