// Decides which requests may draft from each other's answers.
//
// A client can see which of its drafts were accepted, and so test guesses at what others in its scope were
// answered. So nothing is shared by default, and `share_cache` does not widen a scope.
#pragma once

#include <string>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/hicache/page_hasher.hpp"
#include "config/config.hpp"

namespace baton::actors {

// `salt` is as in http::Generation::cache_salt. Returns Options::draft_scope, which is empty unless the
// request has a named tenant or a `cache_salt`. An `extra_key` divides a scope, and does not make one.
inline std::string draft_scope_of(const http::Tenant& tenant, const std::string& salt) {
  const std::string name = tenant.name == config::default_tenant ? "" : tenant.name;
  const bool has_cache_salt = !salt.empty() && salt.front() != http::extra_key_mark;
  if (name.empty() && !has_cache_salt) return {};
  return sha256(std::to_string(name.size()) + ':' + name + salt);
}

}  // namespace baton::actors
