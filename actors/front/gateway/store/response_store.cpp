#include "actors/front/gateway/store/response_store.hpp"

#include <fmt/core.h>

namespace baton::http {
namespace {

// For an entry's nodes in the list and the indexes, its ids, and the allocator's own share.
constexpr std::size_t bytes_of_an_entry = 768;

// Each turn ends with a line break. So a conversation that has come from another gateway as one text can be
// taken apart again.
StoredTextPtr add_turns(TextPool& texts, StoredTextPtr conversation, std::string_view turns) {
  while (!turns.empty()) {
    const std::string_view turn = turns.substr(0, std::min(turns.find('\n'), turns.size() - 1) + 1);
    conversation = texts.text(std::move(conversation), turn);
    turns.remove_prefix(turn.size());
  }
  return conversation;
}

}  // namespace

bool ResponseStore::put(const Tenant& tenant, Response response, Clock::time_point now) {
  StoredTextPtr earlier = std::move(response.earlier_items);
  const std::string turn = fmt::format("{}{}{}{}\n", earlier ? "," : "", response.input_items,
                                       response.input_items.empty() ? "" : ",", response.output_items);
  const std::size_t bytes = bytes_of_an_entry + 4 * sizeof(StoredText) + (earlier ? earlier->bytes() : 0) +
                            turn.size() + response.output_items.size() + response.document_opening.size() +
                            response.document_rest.size();
  if (bytes > limit_bytes_) return false;

  const std::scoped_lock lock(mutex_);
  Account& account = accounts_[tenant.name];
  account.weight = tenant.weight;
  TextPool& texts = account.texts;
  if (earlier && !earlier->counts_toward(*texts.budget()))
    earlier = add_turns(texts, nullptr, earlier->text());

  account.erase(response.id);  // A stream that is resumed ends a second time.
  account.entries.push_back(
      {.id = response.id,
       .used_at = now,
       .conversation = add_turns(texts, std::move(earlier), turn),
       .output = texts.text(nullptr, response.output_items),
       .document = texts.text(texts.text(nullptr, response.document_opening), response.document_rest),
       .itself = MemoryLease(texts.budget())});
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
    return account.texts.text(nullptr, "");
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
  for (const auto& [tenant, account] : accounts_) bytes += account.texts.bytes();
  return bytes;
}

// A running request keeps its earlier turns alive. If those are all that the largest holder has, the store
// stays too full until the request ends, since the other tenants are not to pay for that.
void ResponseStore::make_space() {
  const auto held_for_weight = [](const auto& each) {
    return static_cast<double>(each.second.texts.bytes()) / each.second.weight;
  };
  while (held_bytes() > limit_bytes_) {
    Account& largest = std::ranges::max_element(accounts_, {}, held_for_weight)->second;
    if (largest.entries.empty()) return;
    largest.erase(largest.entries.front().id);
  }
}

}  // namespace baton::http
