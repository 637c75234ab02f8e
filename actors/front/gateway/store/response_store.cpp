#include "actors/front/gateway/store/response_store.hpp"

namespace baton::http {
namespace {

// For an entry's nodes in the list and the index, its ids, and the allocator's own share.
constexpr std::size_t bytes_of_an_entry = 512;

}  // namespace

bool ResponseStore::put(const Tenant& tenant, Response response, Clock::time_point now) {
  const std::size_t earlier_bytes = response.earlier_items ? response.earlier_items->bytes() : 0;
  std::string turn = earlier_bytes > 0 ? "," : "";
  turn += response.input_items + (response.input_items.empty() ? "" : ",") + response.output_items;
  const std::size_t overhead = bytes_of_an_entry + 3 * sizeof(StoredText);
  if (overhead + earlier_bytes + turn.size() + response.output_items.size() + response.document.size() >
      limit_bytes_)
    return false;

  const std::scoped_lock lock(mutex_);
  Account& account = accounts_[tenant.name];
  account.weight = tenant.weight;
  const auto keep = [&](StoredTextPtr earlier, std::string text) {
    return std::make_shared<const StoredText>(std::move(earlier), std::move(text), account.held);
  };
  // What came from another gateway counts toward its request's memory, and not yet toward the store's.
  if (response.earlier_items && !response.earlier_items->counts_toward(*account.held))
    response.earlier_items = keep(nullptr, response.earlier_items->text());

  account.erase(response.id);  // A stream that is resumed ends a second time.
  account.entries.push_back({.id = response.id,
                             .used_at = now,
                             .conversation = keep(std::move(response.earlier_items), std::move(turn)),
                             .output = keep(nullptr, std::move(response.output_items)),
                             .document = keep(nullptr, std::move(response.document)),
                             .itself = MemoryLease(account.held)});
  account.entries.back().itself.resize(bytes_of_an_entry);
  account.by_id[response.id] = std::prev(account.entries.end());
  make_space();
  return account.by_id.contains(response.id);
}

StoredTextPtr ResponseStore::find(const std::string& tenant, const std::string& id, StoredPart part,
                                  Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  const auto owner = accounts_.find(tenant);
  if (owner == accounts_.end() || !owner->second.by_id.contains(id)) return nullptr;
  Account& account = owner->second;
  if (part == StoredPart::nothing) {
    account.erase(id);
    return std::make_shared<const StoredText>(nullptr, "", account.held);
  }
  const auto entry = account.by_id.at(id);
  entry->used_at = now;
  account.entries.splice(account.entries.end(), account.entries, entry);
  if (part == StoredPart::conversation) return entry->conversation;
  return part == StoredPart::output ? entry->output : entry->document;
}

void ResponseStore::drop_expired(Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  for (auto& [tenant, account] : accounts_) {
    while (!account.entries.empty() && now - account.entries.front().used_at >= lifetime)
      account.erase(account.entries.front().id);
  }
}

std::size_t ResponseStore::bytes() const {
  const std::scoped_lock lock(mutex_);
  return held_bytes();
}

void ResponseStore::Account::erase(const std::string& id) {
  if (const auto found = by_id.extract(id)) entries.erase(found.mapped());
}

std::size_t ResponseStore::held_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [tenant, account] : accounts_) bytes += account.held->used();
  return bytes;
}

// A running request keeps its earlier turns alive. If those are all that the largest holder has, the store
// stays too full until the request ends, since the other tenants are not to pay for that.
void ResponseStore::make_space() {
  const auto held_for_weight = [](const auto& each) {
    return static_cast<double>(each.second.held->used()) / each.second.weight;
  };
  while (held_bytes() > limit_bytes_) {
    Account& largest = std::ranges::max_element(accounts_, {}, held_for_weight)->second;
    if (largest.entries.empty()) return;
    largest.erase(largest.entries.front().id);
  }
}

}  // namespace baton::http
