// A node's API keys, which it reads at its start and again at each reload.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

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

  // Throws config::ConfigError if these keys would open routes that are closed, as a config that is cut short
  // would.
  void refuse_to_open(const http::Keys& keys, const std::filesystem::path& file) const;

  // In words for the user, with a line for each holder whose keys differ from those in force.
  std::vector<std::string> describe_changes(const http::Keys& keys) const;
  void replace(http::Keys keys);

 private:
  http::Keys keys_;
  http::KeyRing ring_;
};

}  // namespace baton::cli
