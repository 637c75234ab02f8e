#include "actors/rank/state_checkpoints.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

const HeldSnapshot* new_one_at(const Sequence& sequence, int position) {
  const auto found = std::ranges::find_if(
      sequence.snapshots, [&](const HeldSnapshot& held) { return held.is_new && held.position == position; });
  return found == sequence.snapshots.end() ? nullptr : &*found;
}

}  // namespace

HeldSnapshot Snapshots::hold(const msg::PageKey& page, int position) {
  return {pool_.try_lease(state_pages_, msg::snapshot_keys(page, state_pages_)).value(), position};
}

void Snapshots::note_branches(Sequence& sequence, int cached_pages) {
  sequence.branches.insert(cached_pages * page_tokens_);
  for (auto& [attempt, other] : sequences_) {
    if (&other == &sequence || other.prompt_left() == 0) continue;
    const int common = common_tokens(sequence, other);
    sequence.branches.insert(common);
    other.branches.insert(common);
  }
}

// Of two at one position, the later attempt waits.
bool Snapshots::waits_for_another(const msg::Attempt& attempt) const {
  const Sequence& sequence = sequences_.at(attempt);
  if (state_pages_ == 0 || sequence.planned % page_tokens_ != 0) return false;
  for (const auto& [other_attempt, other] : sequences_) {
    const int common = common_tokens(sequence, other);
    if (common <= sequence.planned) continue;
    const bool leads =
        other.planned > sequence.planned || (other.planned == sequence.planned && other_attempt < attempt);
    if (leads && other.prefills() && other.planned <= common) return true;
    if (new_one_at(other, common) != nullptr) return true;
  }
  return false;
}

int Snapshots::tokens_until_next(const Sequence& sequence) const {
  if (state_pages_ == 0) return sequence.prompt_left();
  int position = (sequence.planned / page_tokens_ + 1) * page_tokens_;
  while (position < sequence.prompt_tokens && !is_due(sequence, position)) position += page_tokens_;
  return std::min(position, sequence.prompt_tokens) - sequence.planned;
}

// The youngest comes first, since it is the first to be preempted.
void Snapshots::reserve() {
  if (state_pages_ == 0) return;
  for (auto entry = sequences_.rbegin(); entry != sequences_.rend(); ++entry) {
    Sequence& sequence = entry->second;
    const int position = sequence.planned;
    const bool goes_on = sequence.prefills() || sequence.decodes();
    if (!goes_on || !is_due(sequence, position) || new_one_at(sequence, position) != nullptr) continue;
    if (auto lease = pool_.try_lease(state_pages_, {}))
      sequence.snapshots.push_back({std::move(*lease), position, true});
  }
}

bool Snapshots::is_ready(const Sequence& sequence) const {
  const HeldSnapshot* next = new_one_at(sequence, sequence.planned);
  return next == nullptr || !pool_.is_any_copied(next->lease.pages());
}

bool Snapshots::is_in_flight(const Sequence& sequence) const {
  return !sequence.snapshots.empty() && sequence.snapshots.front().position < sequence.planned;
}

void Snapshots::finish(Sequence& sequence, int position) {
  const HeldSnapshot* taken = new_one_at(sequence, position);
  if (taken != nullptr && !sequence.is_uncached) {
    auto page = taken->lease.pages().begin();
    for (const msg::PageKey& key : keys_at(sequence, position)) pool_.publish(*page++, key);
    const int earlier = std::exchange(sequence.last_snapshot, position);
    if (is_passing(sequence, earlier)) {
      for (const msg::PageKey& key : keys_at(sequence, earlier)) pool_.forget(key);
    }
  }
  sequence.snapshots.remove_if([&](const HeldSnapshot& held) { return held.position == position; });
}

void Snapshots::release_pages(Sequence& sequence) {
  if (state_pages_ == 0) return;
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  for (int pages = std::min(sequence.lease.size(), static_cast<int>(keys.size())); pages > 0; --pages) {
    if (!is_cached(sequence, pages * page_tokens_)) continue;
    const HeldSnapshot touched = hold(keys[pages - 1], 0);
    const PageLease later = sequence.lease.split_off(sequence.lease.size() - pages);
  }
}

std::unordered_set<msg::PageKey> Snapshots::latest_keys() const {
  std::unordered_set<msg::PageKey> keys;
  for (const auto& [attempt, sequence] : sequences_) {
    if (sequence.last_snapshot == 0 || sequence.is_closing()) continue;
    for (const msg::PageKey& key : keys_at(sequence, sequence.last_snapshot)) keys.insert(key);
  }
  return keys;
}

bool Snapshots::is_cached(const Sequence& sequence, int position) const {
  return std::ssize(pool_.match(keys_at(sequence, position))) == state_pages_;
}

bool Snapshots::is_passing(const Sequence& sequence, int position) const {
  return position >= sequence.prompt_tokens && position % (msg::snapshot_interval * page_tokens_) != 0;
}

// Without the key of the page before, it could not be cached.
bool Snapshots::is_due(const Sequence& sequence, int position) const {
  if (sequence.is_uncached) return false;
  const int pages = position / page_tokens_;
  if (position % page_tokens_ != 0 || pages == 0 || pages > std::ssize(msg::keys_in(sequence.keys)))
    return false;
  const bool is_wanted = position + page_tokens_ >= sequence.prompt_tokens ||
                         pages % msg::snapshot_interval == 0 || sequence.branches.contains(position);
  return is_wanted && !is_cached(sequence, position);
}

msg::PageKeys Snapshots::reusable(const Sequence& sequence) const {
  return msg::reusable(msg::keys_in(sequence.keys), sequence.prompt_tokens, page_tokens_);
}

int Snapshots::common_tokens(const Sequence& left, const Sequence& right) const {
  return msg::common_pages(reusable(left), reusable(right)) * page_tokens_;
}

std::vector<msg::PageKey> Snapshots::keys_at(const Sequence& sequence, int position) const {
  return msg::snapshot_keys(msg::keys_in(sequence.keys)[position / page_tokens_ - 1], state_pages_);
}

}  // namespace baton::actors
