#include "actors/rank/state_checkpoints.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// A chat prompt ends with tokens that open the reply, such as <think>, and the next turn may leave them out.
int reply_opening_tokens(int page_tokens) {
  return std::min(8, page_tokens / 4);
}

const HeldCheckpoint* new_one_at(const ScheduledSequence& sequence, int position) {
  const auto found = std::ranges::find_if(sequence.checkpoints, [&](const HeldCheckpoint& held) {
    return held.is_new && held.position == position;
  });
  return found == sequence.checkpoints.end() ? nullptr : &*found;
}

// A reply gets a checkpoint after every this many pages. So however large a state is, decode copies at most
// 32 of its pages for each page of KV.
int reply_interval(int state_pages) {
  return (state_pages + 31) / 32;
}

}  // namespace

HeldCheckpoint StateCheckpoints::hold(const msg::PageKey& page, int position) {
  return {pool_.try_lease(state_pages_, msg::state_checkpoint_keys(page, state_pages_)).value(), position};
}

void StateCheckpoints::note_branches(ScheduledSequence& sequence, int cached_pages) {
  sequence.branches.insert(cached_pages * page_tokens_);
  for (auto& [attempt, other] : sequences_) {
    if (&other == &sequence || other.prompt_left() == 0) continue;
    const int common = common_tokens(sequence, other);
    sequence.branches.insert(common);
    other.branches.insert(common);
  }
}

// If two sequences are at the same position, the younger attempt waits.
bool StateCheckpoints::waits_for_another(const msg::Attempt& attempt) const {
  const ScheduledSequence& sequence = sequences_.at(attempt);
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

int StateCheckpoints::tokens_until_next(const ScheduledSequence& sequence) const {
  if (state_pages_ == 0) return sequence.prompt_left();
  int position = (sequence.planned / page_tokens_ + 1) * page_tokens_;
  while (position < sequence.prompt_tokens && !is_due(sequence, position)) position += page_tokens_;
  return std::min(position, sequence.prompt_tokens) - sequence.planned;
}

// The youngest sequence comes first, since it is the first to be preempted.
void StateCheckpoints::reserve() {
  if (state_pages_ == 0) return;
  for (auto entry = sequences_.rbegin(); entry != sequences_.rend(); ++entry) {
    ScheduledSequence& sequence = entry->second;
    const int position = sequence.planned;
    const bool goes_on = sequence.prefills() || sequence.decodes();
    if (!goes_on || !is_due(sequence, position) || new_one_at(sequence, position) != nullptr) continue;
    if (auto lease = pool_.try_lease(state_pages_, {}))
      sequence.checkpoints.push_back({std::move(*lease), position, true});
  }
}

bool StateCheckpoints::is_ready(const ScheduledSequence& sequence) const {
  const HeldCheckpoint* next = new_one_at(sequence, sequence.planned);
  return next == nullptr || !pool_.is_any_copied(next->lease.pages());
}

bool StateCheckpoints::is_in_flight(const ScheduledSequence& sequence) const {
  return !sequence.checkpoints.empty() && sequence.checkpoints.front().position < sequence.planned;
}

void StateCheckpoints::finish(ScheduledSequence& sequence, int position) {
  const HeldCheckpoint* taken = new_one_at(sequence, position);
  if (taken != nullptr && !sequence.is_uncached) {
    auto page = taken->lease.pages().begin();
    for (const msg::PageKey& key : keys_at(sequence, position)) pool_.publish(*page++, key);
    const int earlier = std::exchange(sequence.last_checkpoint, position);
    if (is_passing(sequence, earlier)) {
      for (const msg::PageKey& key : keys_at(sequence, earlier)) pool_.forget(key);
    }
  }
  sequence.checkpoints.remove_if([&](const HeldCheckpoint& held) { return held.position == position; });
}

void StateCheckpoints::release_pages(ScheduledSequence& sequence) {
  if (state_pages_ == 0) return;
  const msg::PageKeys keys = msg::keys_in(sequence.keys);
  for (int pages = std::min(sequence.lease.size(), static_cast<int>(keys.size())); pages > 0; --pages) {
    if (!is_cached(sequence, pages * page_tokens_)) continue;
    const HeldCheckpoint touched = hold(keys[pages - 1], 0);
    const PageLease later = sequence.lease.split_off(sequence.lease.size() - pages);
  }
}

std::unordered_set<msg::PageKey> StateCheckpoints::latest_keys() const {
  std::unordered_set<msg::PageKey> keys;
  for (const auto& [attempt, sequence] : sequences_) {
    if (sequence.last_checkpoint == 0 || sequence.is_closing()) continue;
    for (const msg::PageKey& key : keys_at(sequence, sequence.last_checkpoint)) keys.insert(key);
  }
  return keys;
}

bool StateCheckpoints::is_cached(const ScheduledSequence& sequence, int position) const {
  return std::ssize(pool_.match(keys_at(sequence, position))) == state_pages_;
}

bool StateCheckpoints::is_passing(const ScheduledSequence& sequence, int position) const {
  return position >= sequence.prompt_tokens &&
         position % (msg::state_checkpoint_interval(state_pages_) * page_tokens_) != 0;
}

// A checkpoint is due only if the page before it has a key, since it could not be cached otherwise. A key
// that covers the token after its page comes with the step that is still running.
bool StateCheckpoints::is_due(const ScheduledSequence& sequence, int position) const {
  if (sequence.is_uncached) return false;
  const int pages = position / page_tokens_;
  if (position % page_tokens_ != 0 || pages == 0 || sequence.keys.empty()) return false;
  const bool is_latest =
      position > sequence.prompt_tokens
          ? pages % reply_interval(state_pages_) == 0
          : position + page_tokens_ > sequence.prompt_tokens - reply_opening_tokens(page_tokens_);
  const bool is_wanted = is_latest || pages % msg::state_checkpoint_interval(state_pages_) == 0 ||
                         sequence.branches.contains(position);
  return is_wanted && (pages > std::ssize(msg::keys_in(sequence.keys)) || !is_cached(sequence, position));
}

msg::PageKeys StateCheckpoints::reusable(const ScheduledSequence& sequence) const {
  return msg::reusable(msg::keys_in(sequence.keys), sequence.prompt_tokens, page_tokens_);
}

int StateCheckpoints::common_tokens(const ScheduledSequence& left, const ScheduledSequence& right) const {
  return msg::common_pages(reusable(left), reusable(right)) * page_tokens_;
}

std::vector<msg::PageKey> StateCheckpoints::keys_at(const ScheduledSequence& sequence, int position) const {
  return msg::state_checkpoint_keys(msg::keys_in(sequence.keys)[position / page_tokens_ - 1], state_pages_);
}

}  // namespace baton::actors
