// The tenant that a request belongs to, as its key tells.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace baton::http {

// The default value stands for everyone, in a config with no [[tenant]].
struct Tenant {
  std::string name;
  double weight = 1;
  std::int64_t tokens_per_minute = 0;  // This and the next are as in msg::Tenant.
  int max_running_requests = 0;
  int max_priority = std::numeric_limits<int>::max();
  std::string cache_scope;  // Tenants with the same scope share what is cached.
  double share = 1;         // Its part of the weights of all tenants.

  // Keeps what is cached under `key` from other scopes. No valid UTF-8 holds the byte 0xFE, so no client's
  // text can stand for a scope.
  std::string scoped(const std::string& key) const {
    return cache_scope.empty() ? key : '\xFE' + cache_scope + '\xFE' + key;
  }
};

}  // namespace baton::http
