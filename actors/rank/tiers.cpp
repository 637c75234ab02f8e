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

// Pages that were hits are offered too, in case the host has lost them.
void Tiers::publish(Context& context, Sequence& sequence, int position, std::uint64_t steps_done) {
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  const int first = sequence.published;
  const int count = std::min(position / page_tokens_, static_cast<int>(keys.size())) - first;
  if (count <= 0) return;
  sequence.published += count;
  const auto pages = sequence.lease.pages();
  for (int index = first; index < first + count; ++index)
    scheduler_.pool().publish(pages[index], keys[index]);

  if (writes_back_ || !link_.is_usable()) return;
  msg::SavePages ask;
  ask.set_keys(msg::as_field(keys.subspan(first, count)));
  if (first > 0) ask.set_parent(msg::as_field(keys[first - 1]));
  link_.save(context, std::move(ask), pages.subspan(first, count), steps_done);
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
