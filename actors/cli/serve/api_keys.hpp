// The first node's API keys, which it reads at its start and again on SIGHUP.
#pragma once

#include "actors/front/gateway/http/key_ring.hpp"
#include "config/config.hpp"

namespace baton::cli {

class ApiKeys {
 public:
  // Throws if a key cannot be read. A worker has no API, and reads none.
  explicit ApiKeys(const config::Config& config);

  // The descriptor through which the front reads the keys.
  int descriptor() const { return ring_.descriptor(); }

  // Logs a warning if other hosts can use the API with no key.
  void warn_if_open(const std::string& listening_host) const;

  // Logs the result. If a file is bad, the keys stay as they were.
  void reload();

 private:
  const config::Config& config_;
  http::KeyRing ring_;
};

}  // namespace baton::cli
