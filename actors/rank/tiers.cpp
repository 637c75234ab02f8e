#include "actors/rank/tiers.hpp"

#include <algorithm>

namespace baton::actors {

using Stage = msg::SequenceState;

Tiers::Tiers(Scheduler& scheduler, const msg::GroupShape& shape, const config::HiCache& settings)
    : scheduler_(scheduler),
      page_tokens_(shape.page_tokens()),
      writes_back_(settings.write_policy == "back"),
      link_(scheduler.pool(), shape.tp(), settings.patience) {}

bool Tiers::prepare(Context& context, const msg::Attempt& attempt, Sequence& sequence) {
  if (sequence.stage != Stage::PREPARING) return sequence.stage == Stage::FETCHED;
  const auto unfilled = sequence.lease.pages().subspan(sequence.planned / page_tokens_);
  if (std::ranges::any_of(unfilled, [&](PageId page) { return scheduler_.pool().is_copied(page); }))
    return false;

  // What the target of a hand-off lacks comes from its source, which needs it anyway.
  const msg::PageKeys wanted = scheduler_.wanted(sequence);
  if (wanted.empty() || !sequence.order->sources().empty() || !link_.is_usable()) return true;
  link_.fetch(context, attempt, wanted, unfilled.first(wanted.size()));
  sequence.stage = Stage::FETCHING;
  return false;
}

void Tiers::publish(Context& context, Sequence& sequence, int position, std::uint64_t steps_done) {
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  const int full_pages = std::min(position / page_tokens_, static_cast<int>(keys.size()));
  for (; sequence.published < full_pages; ++sequence.published) {
    scheduler_.pool().publish(sequence.lease.pages()[sequence.published], keys[sequence.published]);
  }
  // A prefix that is in use may never be evicted, and the pages after it cannot be looked up without it.
  const int pages_hit = sequence.hits.device() / page_tokens_;
  save(context, sequence, writes_back_ ? std::min(pages_hit, full_pages) : full_pages, steps_done);
}

// Pages that were hits are offered too, and all of them again after a gap, in case the host lacks them.
void Tiers::save(Context& context, Sequence& sequence, int pages, std::uint64_t steps_done) {
  if (!link_.is_usable()) return;
  if (std::exchange(sequence.gaps_at_save, link_.gaps()) != link_.gaps()) sequence.saved = 0;
  if (pages <= sequence.saved) return;
  const int first = std::exchange(sequence.saved, pages);
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  msg::SavePages ask;
  ask.set_keys(msg::as_field(keys.subspan(first, pages - first)));
  if (first > 0) ask.set_parent(msg::as_field(keys[first - 1]));
  link_.save(context, std::move(ask), sequence.lease.pages().subspan(first, pages - first), steps_done);
}

// The manager takes the first as the warmest, and that was evicted last.
void Tiers::save_evicted(Context& context, std::uint64_t steps_done) {
  const std::vector<PagePool::Eviction> evictions = scheduler_.pool().take_evictions();
  if (evictions.empty() || !writes_back_ || !link_.is_usable()) return;
  msg::SavePages ask;
  std::vector<PageId> pages;
  for (auto evicted = evictions.rbegin(); evicted != evictions.rend(); ++evicted) {
    ask.mutable_keys()->append(msg::as_field(evicted->key));
    pages.push_back(evicted->page);
  }
  link_.save(context, std::move(ask), pages, steps_done);
}

void Tiers::finish_fetches() {
  for (const HostLink::Fetched& fetched : link_.take_fetched()) {
    Sequence* sequence = scheduler_.find(fetched.attempt);
    if (sequence == nullptr) continue;
    sequence->stage = Stage::FETCHED;
    sequence->planned += fetched.pages * page_tokens_;
    sequence->hits.set_storage(fetched.from_storage * page_tokens_);
    sequence->hits.set_host((fetched.pages - fetched.from_storage) * page_tokens_);
  }
}

}  // namespace baton::actors
