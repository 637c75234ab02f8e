// The API keys in force, as SHA-256 digests in shared memory, each with its tenant. The node writes them and
// its gateway reads them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "actors/front/gateway/http/shared_text.hpp"
#include "actors/front/gateway/http/tenant.hpp"

namespace baton::http {

struct Keys {
  struct Holder {
    Tenant tenant;
    std::vector<std::string> keys;
  };

  std::vector<Holder> holders;  // The first has the keys of [server], and the admin's requests are its own.
  std::vector<std::string> admin;
};

class KeyRing {
 public:
  // What a key opens.
  struct Match {
    std::optional<Tenant> tenant;  // Unset if the key opens no client route.
    bool is_admin = false;         // It opens the admin routes.
  };

  static constexpr std::size_t most_keys = 1 << 14;  // In all.

  explicit KeyRing(const Keys& keys);
  // Opens the ring that another process made. The descriptor stays open until the process ends.
  explicit KeyRing(int descriptor) : table_(descriptor) {}

  int descriptor() const { return table_.descriptor(); }

  // Only one thread of one process may call this.
  void replace(const Keys& keys);

  // In each process, only one thread may call these two. The time that they take does not reveal how much of
  // a key was right.
  Match match(std::string_view key);
  bool needs_admin_key();

 private:
  void refresh();

  SharedText table_;  // A msg::KeyTable.
  // This process's copy.
  std::vector<Tenant> tenants_;
  std::unordered_map<std::string, std::size_t> holders_;  // By digest: the index of its tenant.
  std::unordered_set<std::string> admin_digests_;
};

}  // namespace baton::http
