#include "config/etcd.hpp"

#include <fmt/format.h>

#include <regex>

namespace baton::config {
namespace {

constexpr std::string_view example_url = "https://10.0.0.1:2379";
constexpr std::size_t longest_url = 300;

// Whoever can answer for etcd can depose the coordinator, and would see the password.
bool stays_on_this_host(const std::string& host) {
  static const std::regex loopback(R"(localhost|\[::1\]|127(\.\d{1,3}){3})");
  return std::regex_match(host, loopback);
}

}  // namespace

std::vector<std::string> etcd_urls_of(const Value& value) {
  static const std::regex form(R"((https?)://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?)");
  std::vector<std::string> urls;
  for (const std::string& url : value.texts(example_url)) {
    if (url.find('@') != std::string::npos)
      value.fail("has a URL with a user in it; use etcd_user and etcd_password_file");
    std::smatch parts;
    if (url.size() > longest_url || !std::regex_match(url, parts, form))
      value.fail(fmt::format("has {}, which is not a URL such as {}", quote(url), quote(example_url)));
    if (parts[1] == "http" && !stays_on_this_host(parts[2]))
      value.fail(fmt::format("has {}, but plain http is only for loopback; use https", quote(url)));
    urls.push_back(parts.str(1) + "://" + parts.str(2) + (parts[3].matched ? parts.str(3) : ":2379"));
  }
  return urls;
}

void check_etcd(const Config& config) {
  const auto require = [&](std::string_view key, std::string_view needed) {
    const std::string whole = fmt::format("cluster.{}", key);
    if (config.lines.contains(whole) && !config.lines.contains(fmt::format("cluster.{}", needed)))
      throw ConfigError(fmt::format("{}: {} needs cluster.{}", config.where(whole), whole, needed));
  };
  for (const char* key : {"etcd_user", "etcd_ca_file", "etcd_certificate"}) require(key, "etcd");
  require("etcd_user", "etcd_password_file");
  require("etcd_password_file", "etcd_user");
  require("etcd_certificate", "etcd_key");
  require("etcd_key", "etcd_certificate");
  if (config.has_election() && config.nodes.empty()) {
    throw ConfigError(
        config.where("cluster.etcd") +
        ": cluster.etcd elects one [[node]] to coordinate, and the config has none; one host needs no etcd");
  }
}

}  // namespace baton::config
