#include "actors/front/gateway/http/key_ring.hpp"

#include <openssl/sha.h>

#include <algorithm>

#include "messages/launch.pb.h"

namespace baton::http {
namespace {

// A digest takes 34 bytes, and the largest config has too few tenants to fill the rest.
static_assert(48 * KeyRing::most_keys <= SharedText::capacity);

std::string digest_of_key(std::string_view key) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

msg::KeyTable table_of(const Keys& keys) {
  msg::KeyTable table;
  for (const auto& [tenant, own_keys] : keys.holders) {
    msg::KeyTable::Holder& holder = *table.add_holders();
    holder.mutable_tenant()->set_name(tenant.name);
    holder.mutable_tenant()->set_weight(tenant.weight);
    holder.mutable_tenant()->set_tokens_per_minute(tenant.tokens_per_minute);
    holder.mutable_tenant()->set_max_running_requests(tenant.max_running_requests);
    holder.set_max_priority(tenant.max_priority);
    holder.set_cache_scope(tenant.cache_scope);
    for (const std::string& key : own_keys) holder.add_digests(digest_of_key(key));
  }
  for (const std::string& key : keys.admin) table.add_admin_digests(digest_of_key(key));
  return table;
}

}  // namespace

KeyRing::KeyRing(const Keys& keys) : table_(table_of(keys).SerializeAsString()) {}

void KeyRing::replace(const Keys& keys) {
  table_.replace(table_of(keys).SerializeAsString());
}

// With no keys at all, anyone is a client. With no admin key and no tenants, every client is an admin.
KeyRing::Match KeyRing::match(std::string_view key) {
  refresh();
  const std::string digest = digest_of_key(key);
  if (admin_digests_.contains(digest)) return {tenants_.front(), true};
  const auto holder = holders_.find(digest);
  if (holder == holders_.end() && !holders_.empty()) return {};
  return {tenants_[holder == holders_.end() ? 0 : holder->second], !needs_admin_key()};
}

bool KeyRing::needs_admin_key() {
  refresh();
  return !admin_digests_.empty() || !tenants_.front().name.empty();
}

void KeyRing::refresh() {
  const std::optional<std::string> bytes = table_.take_if_new();
  if (!bytes) return;
  msg::KeyTable table;
  table.ParseFromString(*bytes);
  tenants_.clear();
  holders_.clear();
  double weights = 0;
  for (const msg::KeyTable::Holder& holder : table.holders()) {
    const msg::Tenant& tenant = holder.tenant();
    for (const std::string& digest : holder.digests()) holders_[digest] = tenants_.size();
    tenants_.push_back({tenant.name(), tenant.weight(), tenant.tokens_per_minute(),
                        tenant.max_running_requests(), holder.max_priority(), holder.cache_scope()});
    if (!holder.digests().empty()) weights += tenant.weight();
  }
  for (Tenant& tenant : tenants_) tenant.share = tenant.weight / std::max(weights, tenant.weight);
  admin_digests_ = {table.admin_digests().begin(), table.admin_digests().end()};
}

}  // namespace baton::http
