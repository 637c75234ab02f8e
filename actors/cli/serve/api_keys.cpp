#include "actors/cli/serve/api_keys.hpp"

#include <spdlog/spdlog.h>

#include "actors/cli/serve/key_files.hpp"

namespace baton::cli {

static_assert(config::most_keys < http::KeyRing::capacity);

ApiKeys::ApiKeys(const config::Config& config) : config_(config), ring_({}, {}) {
  if (!config.runs_gateway(config.node)) return;
  const config::ApiKeys keys = config::read_api_keys(config);
  ring_.replace(keys.client, keys.admin);
}

void ApiKeys::warn_if_open(const std::string& listening_host) const {
  const bool is_loopback = listening_host.starts_with("127.") || listening_host == "::1";
  if (is_loopback || ring_.match("").client != http::KeyRing::Match::no_keys) return;
  spdlog::warn("the API listens on {} with no key, so whoever reaches it may use it; set server.api_key_file",
               listening_host);
}

void ApiKeys::reload() {
  const config::Server& server = config_.server;
  if (!config_.runs_gateway(config_.node) ||
      (server.api_key_file.empty() && server.admin_api_key_file.empty())) {
    return spdlog::info("SIGHUP: there is no key file to read again; a changed config needs a restart");
  }
  try {
    const config::ApiKeys keys = config::read_api_keys(config_);
    ring_.replace(keys.client, keys.admin);
    spdlog::info("SIGHUP: now {} API keys and {} admin keys; a changed config needs a restart",
                 keys.client.size(), keys.admin.size());
  } catch (const config::ConfigError& error) {
    spdlog::error("SIGHUP: the keys stay as they were: {}", error.what());
  }
}

}  // namespace baton::cli
