#include "actors/cli/serve/api_keys.hpp"

#include <spdlog/spdlog.h>

#include <set>

#include "actors/cli/serve/key_files.hpp"
#include "config/nodes.hpp"

namespace baton::cli {
namespace {

// Each client's key, with its tenant.
std::set<std::pair<std::string, std::string>> client_keys_in(const http::Keys& keys) {
  std::set<std::pair<std::string, std::string>> all;
  for (const auto& [tenant, own_keys] : keys.holders) {
    for (const std::string& key : own_keys) all.emplace(key, tenant.name);
  }
  return all;
}

}  // namespace

http::Keys ApiKeys::read(const config::Config& config) {
  return config.runs_gateway(config.node) ? config::read_api_keys(config) : http::Keys{.holders = {{}}};
}

void ApiKeys::warn_if_open(const std::string& listening_host) const {
  if (config::is_loopback(listening_host) || !client_keys_in(keys_).empty()) return;
  spdlog::warn("the API listens on {} with no key, so whoever reaches it may use it; set server.api_key_file",
               listening_host);
}

std::optional<std::string> ApiKeys::describe_change(const http::Keys& keys) const {
  const auto clients = client_keys_in(keys);
  const std::set admin(keys.admin.begin(), keys.admin.end());
  if (clients == client_keys_in(keys_) && admin == std::set(keys_.admin.begin(), keys_.admin.end()))
    return std::nullopt;
  return fmt::format("keys: now {} API keys and {} admin keys", clients.size(), admin.size());
}

void ApiKeys::replace(http::Keys keys) {
  keys_ = std::move(keys);
  ring_.replace(keys_);
}

}  // namespace baton::cli
