#include "actors/cli/serve/api_keys.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

#include "actors/cli/serve/key_files.hpp"
#include "config/nodes.hpp"

namespace baton::cli {
namespace {

// By holder, as in "tenant search".
using KeySets = std::map<std::string, std::set<std::string_view>>;

KeySets sets_of(const http::Keys& keys) {
  KeySets sets{{"the admin", {keys.admin.begin(), keys.admin.end()}}};
  for (const auto& [tenant, own] : keys.holders) {
    const bool is_default = tenant.name.empty() || tenant.name == config::default_tenant;
    sets[is_default ? "the API" : "tenant " + tenant.name].insert(own.begin(), own.end());
  }
  return sets;
}

bool has_client_keys(const http::Keys& keys) {
  return std::ranges::any_of(keys.holders, [](const http::Keys::Holder& each) { return !each.keys.empty(); });
}

}  // namespace

http::Keys ApiKeys::read(const config::Config& config) {
  return config.runs_gateway(config.node) ? config::read_api_keys(config) : http::Keys{.holders = {{}}};
}

void ApiKeys::warn_if_open(const std::string& listening_host) const {
  if (config::is_loopback(listening_host) || has_client_keys(keys_)) return;
  spdlog::warn("the API listens on {} with no key, so whoever reaches it may use it; set server.api_key_file",
               listening_host);
}

void ApiKeys::refuse_to_open(const http::Keys& keys, const std::filesystem::path& file) const {
  const bool opens_api = has_client_keys(keys_) && !has_client_keys(keys);
  if (!opens_api && (keys_.admin.empty() || !keys.admin.empty())) return;
  throw config::ConfigError(
      fmt::format("{}: this would leave no {} key, which takes a restart; is the file complete?",
                  file.string(), opens_api ? "API" : "admin"));
}

std::vector<std::string> ApiKeys::describe_changes(const http::Keys& keys) const {
  KeySets before = sets_of(keys_);
  std::vector<std::string> changes;
  for (const auto& [holder, now] : sets_of(keys)) {
    const std::set<std::string_view>& earlier = before[holder];
    const auto kept = std::ranges::count_if(now, [&](std::string_view key) { return earlier.contains(key); });
    if (now != earlier)
      changes.push_back(fmt::format("keys of {}: {} added, {} removed", holder, std::ssize(now) - kept,
                                    std::ssize(earlier) - kept));
  }
  return changes;
}

void ApiKeys::replace(http::Keys keys) {
  keys_ = std::move(keys);
  ring_.replace(keys_);
}

}  // namespace baton::cli
