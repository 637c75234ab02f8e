// A node's API keys, which it reads at its start and again at each reload.
#pragma once

#include <optional>
#include <string>

#include "actors/front/gateway/http/key_ring.hpp"
#include "config/config.hpp"

namespace baton::cli {

class ApiKeys {
 public:
  // Throws if a key cannot be read.
  explicit ApiKeys(const config::Config& config) : keys_(read(config)), ring_(keys_) {}

  // Throws config::ConfigError. A worker has no API, and reads none.
  static http::Keys read(const config::Config& config);

  // The descriptor through which the front reads the keys.
  int descriptor() const { return ring_.descriptor(); }

  // Logs a warning if other hosts can use the API with no key.
  void warn_if_open(const std::string& listening_host) const;

  // In words for the user. Nothing if these are the keys in force.
  std::optional<std::string> describe_change(const http::Keys& keys) const;
  void replace(http::Keys keys);

 private:
  http::Keys keys_;
  http::KeyRing ring_;
};

}  // namespace baton::cli
