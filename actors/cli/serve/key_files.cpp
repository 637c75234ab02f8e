#include "actors/cli/serve/key_files.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "config/value.hpp"
#include "model/text/utf8.hpp"

namespace baton::config {
namespace {

constexpr std::size_t largest_key_file = 1 << 20;

// `subject` opens each message, as in "site.toml:7: server.api_key".
std::string key_from_config(const std::string& subject, const std::string& written) {
  const std::optional<std::string> name = variable_named_by(written);
  if (!name) return written;
  const char* value = std::getenv(name->c_str());
  if (value == nullptr) throw ConfigError(fmt::format("{}: the variable {} is not set", subject, *name));
  return Value(fmt::format("{}: the variable {}", subject, *name), std::string(value)).secret();
}

std::string text_of_key_file(const std::string& subject, const std::filesystem::path& file) {
  std::string text(largest_key_file + 1, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(text.data(), std::ssize(text));
  if (stream.good()) throw ConfigError(fmt::format("{}: {} is over 1 MiB", subject, file.string()));
  if (!stream.eof() && file.filename().string().starts_with("sk-"))
    throw ConfigError(subject + ": no file has this name, which looks like a key; put the key in a file");
  if (!stream.eof())
    throw ConfigError(fmt::format("{}: cannot read {}: {}", subject, file.string(), std::strerror(errno)));
  text.resize(stream.gcount());
  if (text.find('\0') != std::string::npos)
    throw ConfigError(fmt::format("{}: {} is not UTF-8 text; save it as UTF-8", subject, file.string()));
  return std::string(model::without_byte_order_mark(text));
}

std::vector<std::string> keys_from_file(const std::string& subject, const std::filesystem::path& file) {
  constexpr const char* blanks = " \t\r";
  std::vector<std::string> keys;
  std::istringstream lines(text_of_key_file(subject, file));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line.erase(0, line.find_first_not_of(blanks));
    line.erase(line.find_last_not_of(blanks) + 1);
    if (line.empty() || line.starts_with('#')) continue;
    keys.push_back(Value(fmt::format("{}:{}: a key", file.string(), number), line).secret());
  }
  // An empty file would otherwise open the API to anyone.
  if (keys.empty()) throw ConfigError(fmt::format("{}: {} holds no key", subject, file.string()));
  if (keys.size() > most_keys)
    throw ConfigError(fmt::format("{}: {} holds over {} keys", subject, file.string(), most_keys));
  return keys;
}

std::vector<std::string> keys_for(const Config& config, const std::string& name, const std::string& written,
                                  const std::filesystem::path& file) {
  const auto subject = [&](const std::string& key) { return config.where(key) + ": " + key; };
  std::vector<std::string> keys;
  if (!file.empty()) keys = keys_from_file(subject(name + "_file"), file);
  if (!written.empty()) keys.push_back(key_from_config(subject(name), written));
  return keys;
}

// The default tenant keeps the scope of a config with no [[tenant]], so that adding tenants empties no cache.
http::Tenant for_gateway(const Tenant& tenant) {
  const std::string own_scope = tenant.name == default_tenant ? "" : tenant.name;
  return {.name = tenant.name,
          .weight = tenant.weight,
          .tokens_per_minute = tenant.tokens_per_minute.value_or(0),
          .max_running_requests = tenant.max_running_requests.value_or(0),
          .max_priority = tenant.max_priority,
          .cache_scope = tenant.share_cache ? "*" : own_scope};
}

void require_one_holder_each(const Config& config, const http::Keys& keys) {
  std::map<std::string_view, std::string> holders;
  for (const std::string& key : keys.admin) holders[key] = "the admin";
  for (const auto& [tenant, own_keys] : keys.holders) {
    const std::string holder = "tenant " + tenant.name;
    for (const std::string& key : own_keys) {
      const std::string& first = holders.try_emplace(key, holder).first->second;
      if (first == holder) continue;
      throw ConfigError(fmt::format("{}: {} has a key that {} has too; give each keys of its own",
                                    config.where("tenant." + tenant.name + ".key_file"), holder, first));
    }
  }
}

}  // namespace

http::Keys read_api_keys(const Config& config) {
  const Server& server = config.server;
  http::Keys keys{
      .holders = {{.keys = keys_for(config, "server.api_key", server.api_key, server.api_key_file)}},
      .admin = keys_for(config, "server.admin_api_key", server.admin_api_key, server.admin_api_key_file)};
  std::size_t count = keys.admin.size() + keys.holders.front().keys.size();
  for (const Tenant& tenant : config.tenants) {
    http::Keys::Holder& holder =
        tenant.name == default_tenant ? keys.holders.front() : keys.holders.emplace_back();
    holder.tenant = for_gateway(tenant);
    if (tenant.key_file.empty()) continue;
    const std::string subject = config.where("tenant." + tenant.name + ".key_file") + ": tenant.key_file";
    for (std::string& key : keys_from_file(subject, tenant.key_file)) {
      holder.keys.push_back(std::move(key));
      if (++count > http::KeyRing::most_keys)
        throw ConfigError(
            fmt::format("{}: all key files together hold over {} keys", subject, http::KeyRing::most_keys));
    }
  }
  if (!config.tenants.empty()) require_one_holder_each(config, keys);
  return keys;
}

std::vector<std::filesystem::path> key_files_of(const Config& config) {
  std::vector files{config.server.api_key_file, config.server.admin_api_key_file};
  for (const Tenant& tenant : config.tenants) files.push_back(tenant.key_file);
  std::erase(files, std::filesystem::path());
  return files;
}

}  // namespace baton::config
