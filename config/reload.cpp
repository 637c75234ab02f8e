#include "config/reload.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "config/path.hpp"
#include "config/schema.hpp"

namespace baton::config {
namespace {

using Changes = std::vector<std::string>;

// Only a restart turns TLS on or off. So a file that is cut short cannot drop it.
bool is_reloadable(const Key& key, const Config& before, const Config& after) {
  if (key.table != "server") return key.table == "admission";
  if (key.name.starts_with("tls_")) return !before.server.tls_key.empty() && !after.server.tls_key.empty();
  return key.name == "cors_origins" || key.name.find("api_key") != std::string_view::npos;
}

template <class Table, class Holder>
std::vector<std::string_view> keys_that_differ(std::string_view table, Table Holder::*member,
                                               const Table& before, const Table& after) {
  Draft one;
  Draft other;
  one.*member = before;
  other.*member = after;
  std::vector<std::string_view> names;
  for (const Key& key : schema()) {
    if (key.table == table && !key.is_same(one, other)) names.push_back(key.name);
  }
  return names;
}

// For tables that a config may have several of. They are matched by name.
template <class Table, class Holder>
Changes changes_among(std::string_view table, Table Holder::*member, const std::vector<Table>& before,
                      const std::vector<Table>& after) {
  Changes changes;
  for (const Table& now : after) {
    const auto earlier = std::ranges::find(before, now.name, &Table::name);
    if (earlier == before.end()) {
      changes.push_back(fmt::format("{} {} is added", table, now.name));
    } else if (const auto keys = keys_that_differ(table, member, *earlier, now); !keys.empty()) {
      changes.push_back(fmt::format("{} {}: {}", table, now.name, fmt::join(keys, ", ")));
    }
  }
  for (const Table& earlier : before) {
    if (std::ranges::count(after, earlier.name, &Table::name) == 0)
      changes.push_back(fmt::format("{} {} is removed", table, earlier.name));
  }
  return changes;
}

// A running node can take it that other nodes come and go, unless they run a part of the front.
bool only_workers_differ(const Config& before, const Config& after, std::string_view own) {
  const auto fixed_nodes = [own](const Config& config) {
    std::vector<Node> nodes = config.nodes;
    std::erase_if(nodes, [&](const Node& node) {
      return node.name != own && !config.is_first(node) && !config.runs_gateway(node);
    });
    return nodes;
  };
  const std::vector<Node> earlier = fixed_nodes(before);
  const std::vector<Node> now = fixed_nodes(after);
  return changes_among("node", &Draft::node, earlier, now).empty() &&
         (now.empty() || now.front().name == earlier.front().name);
}

// The two nodes would each run a group of that name for a while.
void refuse_moves(const Config& before, const Config& after) {
  for (const Group& group : after.groups) {
    const auto earlier = std::ranges::find(before.groups, group.name, &Group::name);
    if (earlier == before.groups.end() || earlier->node == group.node) continue;
    throw ConfigError(
        fmt::format("{0}: {1} runs on node {2}, and a reload cannot move a name to node {3}; give each "
                    "[[group]] that stays "
                    "the name that it runs under, as in name = \"{1}\", and any other a new name",
                    after.where("group." + group.name), group.name, earlier->node, group.node));
  }
}

// A node reads the weights, and settles on real or dummy devices, only as it starts.
bool can_regroup(const Config& before, const Config& after, std::string_view own) {
  const auto has_groups = [own](const Config& config) {
    return std::ranges::count(config.groups, own, &Group::node) > 0;
  };
  const auto is_dummy = [](const Config& config) { return config.groups.front().device == "dummy"; };
  return (has_groups(before) || !has_groups(after)) && is_dummy(before) == is_dummy(after);
}

void copy_entry(const toml::table* from, std::string_view name, toml::table& to) {
  to.erase(name);
  if (from != nullptr && from->contains(name)) to.insert(name, (*from)[name]);
}

void append(const Changes& more, Changes& all) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

Reloaded reload(std::string_view running_text, std::string_view new_text, const std::filesystem::path& file,
                std::string_view node) {
  const Draft before{parse_config(running_text, file)};
  const Draft after{parse_config(new_text, file)};
  if (!node.empty() && std::ranges::count(after.nodes, node, &Node::name) == 0)
    throw ConfigError(
        fmt::format("{}: node {} is no longer in the config; stop it with SIGTERM, which moves its "
                    "requests to the other nodes",
                    file.string(), node));
  const toml::table wanted = toml::parse(new_text);
  toml::table merged = toml::parse(running_text);
  Reloaded result;
  for (const Key& key : schema()) {
    if (is_repeated(key.table) || key.is_same(before, after)) continue;
    const bool applies = is_reloadable(key, before, after);
    (applies ? result.applied : result.needs_restart).push_back(fmt::format("{}.{}", key.table, key.name));
    if (!applies) continue;
    merged.insert(key.table, toml::table());
    copy_entry(wanted[key.table].as_table(), key.name, *merged[key.table].as_table());
  }
  append(changes_among("tenant", &Draft::tenant, before.tenants, after.tenants), result.applied);
  copy_entry(&wanted, "tenant", merged);

  const bool regroups = only_workers_differ(before, after, node) && can_regroup(before, after, node);
  Changes& layout = regroups ? result.applied : result.needs_restart;
  append(changes_among("node", &Draft::node, before.nodes, after.nodes), layout);
  append(changes_among("group", &Draft::group, before.groups, after.groups), layout);
  if (regroups) {
    refuse_moves(before, after);
    for (const char* table : {"node", "group"}) copy_entry(&wanted, table, merged);
  }
  result.text = (std::ostringstream() << merged).str();
  result.config = parse_config(result.text, file);
  result.config.lines = after.lines;
  return result;
}

std::vector<std::string_view> changed_keys(const Group& before, const Group& after) {
  return keys_that_differ("group", &Draft::group, before, after);
}

std::filesystem::path state_dir_in(std::string_view text, const std::filesystem::path& file) {
  std::string written = Cluster().state_dir;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    if (line.find("state_dir") == std::string::npos) continue;
    try {
      written = toml::parse(line + "\n")["state_dir"].value_or(written);
    } catch (const toml::parse_error&) {
      continue;
    }
  }
  return resolve(written, file);
}

}  // namespace baton::config
