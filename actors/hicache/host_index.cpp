#include "actors/hicache/host_index.hpp"

namespace baton::actors {

std::optional<int> HostIndex::find(const msg::PageKey& key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<int> HostIndex::match(msg::PageKeys keys, std::optional<int> parent) {
  std::vector<int> matched;
  for (const msg::PageKey& key : keys) {
    const std::optional<int> slot = find(key);
    if (!slot || !slots_[*slot].is_whole) break;
    touch(*slot, parent);
    matched.push_back(*slot);
    parent = slot;
  }
  return matched;
}

int HostIndex::resumable(msg::PageKeys matched, int state_pages) const {
  const auto is_whole = [this](const msg::PageKey& key) {
    const std::optional<int> slot = find(key);
    return slot && slots_[*slot].is_whole;
  };
  return static_cast<int>(msg::resumable(matched, state_pages, is_whole).size());
}

std::vector<int> HostIndex::match_checkpoint(const msg::PageKey& page, int state_pages) {
  return match(msg::state_checkpoint_keys(page, state_pages), find(page));
}

std::optional<int> HostIndex::claim(std::optional<int> parent) {
  std::optional<int> slot = victim_colder_than(parent);
  if (std::ssize(slots_) < capacity_ && (!slot || slots_[*slot].is_whole)) {
    slot = static_cast<int>(slots_.size());
    slots_.emplace_back();
    recency_.add_warmest(*slot);
  }
  if (!slot) return std::nullopt;
  discard(*slot);
  touch(*slot, parent);
  slots_[*slot].pins = 1;
  return slot;
}

void HostIndex::list(int slot, const msg::PageKey& key) {
  slots_[slot].key = key;
  slots_[slot].is_listed = true;
  by_key_.emplace(key, slot);
}

void HostIndex::touch(int slot, std::optional<int> parent) {
  recency_.remove(slot);
  parent ? recency_.add_just_colder(slot, *parent) : recency_.add_warmest(slot);
}

void HostIndex::discard(int slot) {
  if (slots_[slot].is_listed) by_key_.erase(slots_[slot].key);
  slots_[slot] = {};
  recency_.remove(slot);
  recency_.add_coldest(slot);
}

void HostIndex::flush() {
  for (Slot& slot : slots_) slot.is_listed = false;
  by_key_.clear();
}

void HostIndex::forget(msg::PageKeys keys) {
  for (const msg::PageKey& key : keys) {
    if (const auto listed = by_key_.extract(key)) slots_[listed.mapped()].is_listed = false;
  }
}

std::optional<int> HostIndex::victim_colder_than(std::optional<int> limit) const {
  for (auto slot = recency_.coldest(); slot != limit; slot = recency_.warmer_than(*slot)) {
    if (slots_[*slot].pins == 0) return slot;
  }
  return std::nullopt;
}

msg::HostIndexState HostIndex::snapshot() const {
  msg::HostIndexState state;
  for (auto number = recency_.coldest(); number; number = recency_.warmer_than(*number)) {
    const Slot& slot = slots_[*number];
    auto& saved = *state.add_slots();
    saved.set_number(*number);
    saved.set_key(msg::as_field(slot.key));
    saved.set_is_listed(slot.is_listed);
    saved.set_is_whole(slot.is_whole);
    saved.set_pins(slot.pins);
    saved.set_from_storage(slot.from_storage);
  }
  return state;
}

void HostIndex::restore(const msg::HostIndexState& state) {
  slots_.resize(state.slots_size());
  for (const auto& saved : state.slots()) {
    const int number = saved.number();
    slots_[number] = {msg::keys_in(saved.key()).front(), saved.is_listed(), saved.is_whole(), saved.pins(),
                      saved.from_storage()};
    recency_.add_warmest(number);
    if (saved.is_listed()) by_key_.emplace(slots_[number].key, number);
  }
}

}  // namespace baton::actors
