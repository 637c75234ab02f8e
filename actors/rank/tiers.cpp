#include "actors/rank/tiers.hpp"

#include <algorithm>

namespace baton::actors {

using Stage = msg::SequenceState;

// A model with state always uses write-through. Write-back would leave the host tier with state checkpoints
// whose KV pages are only on a device, and neither tier could use its half.
Tiers::Tiers(Scheduler& scheduler, const msg::GroupShape& shape, const config::HiCache& settings)
    : scheduler_(scheduler),
      page_tokens_(shape.page_tokens()),
      state_pages_(shape.state_pages()),
      writes_back_(settings.write_policy == "back" && state_pages_ == 0),
      link_(scheduler.pool(), shape.tp(), settings.patience) {}

bool Tiers::prepare(Context& context, const msg::Attempt& attempt, ScheduledSequence& sequence) {
  if (sequence.stage != Stage::PREPARING) return sequence.stage == Stage::FETCHED;
  const auto unfilled = sequence.lease.pages().subspan(sequence.planned / page_tokens_);
  const PagePool& pool = scheduler_.pool();
  if (pool.is_any_copied(unfilled) || pool.is_any_copied(sequence.state.pages())) return false;

  // The target of a hand-off fetches nothing. It gets its missing pages from the source, which needs those
  // pages anyway.
  const msg::PageKeys wanted = scheduler_.wanted(sequence);
  if (wanted.empty() || !sequence.order->sources().empty() || !link_.is_usable()) return true;
  std::vector pages(unfilled.begin(), unfilled.begin() + std::ssize(wanted));
  pages.insert(pages.end(), sequence.state.pages().begin(), sequence.state.pages().end());
  link_.fetch(context, attempt, wanted, pages);
  sequence.stage = Stage::FETCHING;
  return false;
}

void Tiers::publish(Context& context, ScheduledSequence& sequence, int position, std::uint64_t steps_done) {
  if (sequence.is_uncached) return;
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  const int full_pages = std::min(position / page_tokens_, static_cast<int>(keys.size()));
  for (; sequence.published < full_pages; ++sequence.published) {
    scheduler_.pool().publish(sequence.lease.pages()[sequence.published], keys[sequence.published]);
  }
  // Even write-back saves the pages that were hits. A prefix that is in use might never be evicted, and
  // without the prefix the host tier could not look up the pages after it.
  const int pages_hit = sequence.hits.device() / page_tokens_;
  save(context, sequence, writes_back_ ? std::min(pages_hit, full_pages) : full_pages, steps_done);
}

// As with pages, a state checkpoint that was a hit is offered to the host tier too.
void Tiers::publish(Context& context, ScheduledSequence& sequence, const msg::Row& row,
                    std::uint64_t steps_done) {
  const int position = row.first_position();
  publish(context, sequence, position + row.tokens(), steps_done);
  StateCheckpoints& checkpoints = scheduler_.checkpoints();
  checkpoints.finish(sequence, position);
  if (sequence.is_uncached) return;
  const bool is_kept = !checkpoints.is_passing(sequence, position) || sequence.is_closing();
  if (!row.restore_from().empty() || (!row.save_to().empty() && is_kept)) {
    save_checkpoint(context, sequence, position, steps_done);
  }
}

void Tiers::save_last(Context& context, ScheduledSequence& sequence, bool is_preempted,
                      std::uint64_t steps_done) {
  if (sequence.is_uncached || (writes_back_ && !is_preempted)) return;
  save(context, sequence, sequence.published, steps_done);
  if (sequence.last_checkpoint > 0) save_checkpoint(context, sequence, sequence.last_checkpoint, steps_done);
}

// A running sequence that holds flushed pages is marked as uncached, or it would publish the pages again.
void Tiers::flush(const msg::FlushCache& flush) {
  const msg::PageKeys keys = msg::keys_in(flush.keys());
  for (auto& [attempt, sequence] : scheduler_.sequences()) {
    if (keys.empty() || msg::common_pages(keys, msg::keys_in(sequence.keys)) > 0) sequence.is_uncached = true;
  }
  if (flush.spares_memory()) return;
  if (keys.empty()) return scheduler_.pool().flush();
  for (const msg::PageKey& key : msg::with_state_checkpoints(keys, state_pages_))
    scheduler_.pool().forget(key);
}

void Tiers::save_checkpoint(Context& context, const ScheduledSequence& sequence, int position,
                            std::uint64_t steps_done) {
  const msg::PageKey& parent = msg::keys_in(sequence.keys)[position / page_tokens_ - 1];
  std::vector<msg::PageKey> keys = msg::state_checkpoint_keys(parent, state_pages_);
  const PagePool& pool = scheduler_.pool();
  // A page that is missing here was saved when it was evicted.
  std::erase_if(keys, [&](const msg::PageKey& key) { return !pool.has(key); });
  if (!link_.is_usable() || keys.empty()) return;
  std::vector<PageId> pages(keys.size());
  std::ranges::transform(keys, pages.begin(), [&](const msg::PageKey& key) { return pool.page_of(key); });
  msg::SavePages ask;
  ask.set_keys(msg::as_field(keys));
  ask.set_parent(msg::as_field(parent));
  link_.save(context, std::move(ask), pages, true, steps_done);
}

// In case the host tier lacks them, pages that were hits are offered too, and all pages are offered again
// after saves may have been lost (a gap).
void Tiers::save(Context& context, ScheduledSequence& sequence, int pages, std::uint64_t steps_done) {
  if (!link_.is_usable()) return;
  if (std::exchange(sequence.gaps_at_save, link_.gaps()) != link_.gaps()) sequence.saved = 0;
  if (pages <= sequence.saved) return;
  const int first = std::exchange(sequence.saved, pages);
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  msg::SavePages ask;
  ask.set_keys(msg::as_field(keys.subspan(first, pages - first)));
  if (first > 0) ask.set_parent(msg::as_field(keys[first - 1]));
  link_.save(context, std::move(ask), sequence.lease.pages().subspan(first, pages - first), false,
             steps_done);
}

// Under write-through, the only unsaved pages are a running reply's latest state checkpoint, which is needed
// if the reply is preempted. The pages go in reverse order of eviction, because the manager treats the first
// page as the warmest.
void Tiers::save_evicted(Context& context, std::uint64_t steps_done) {
  std::vector<PagePool::Eviction> evictions = scheduler_.pool().take_evictions();
  if (!writes_back_ && !evictions.empty()) {
    const auto unsaved = scheduler_.checkpoints().latest_keys();
    std::erase_if(evictions,
                  [&](const PagePool::Eviction& evicted) { return !unsaved.contains(evicted.key); });
  }
  if (evictions.empty() || !link_.is_usable()) return;
  msg::SavePages ask;
  std::vector<PageId> pages;
  for (auto evicted = evictions.rbegin(); evicted != evictions.rend(); ++evicted) {
    ask.mutable_keys()->append(msg::as_field(evicted->key));
    pages.push_back(evicted->page);
  }
  link_.save(context, std::move(ask), pages, !writes_back_, steps_done);
}

void Tiers::finish_fetches() {
  for (const HicacheLink::Fetched& fetched : link_.take_fetched()) {
    ScheduledSequence* sequence = scheduler_.find(fetched.attempt);
    if (sequence == nullptr) continue;
    sequence->stage = Stage::FETCHED;
    if (fetched.pages == 0) continue;
    const int pages = fetched.pages - state_pages_;
    sequence->skip(pages * page_tokens_);
    sequence->hits.set_storage(fetched.from_storage * page_tokens_);
    sequence->hits.set_host((pages - fetched.from_storage) * page_tokens_);
    if (state_pages_ > 0) sequence->branches.insert(sequence->planned);
  }
}

}  // namespace baton::actors
