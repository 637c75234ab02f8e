#include "config/nodes.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "config/nearest.hpp"
#include "config/value.hpp"

namespace baton::config {
namespace {

[[noreturn]] void refuse(const Config& config, const std::string& key, const std::string& problem) {
  throw ConfigError(fmt::format("{}: {}", config.where(key), problem));
}

std::vector<std::string_view> names_of(const std::vector<Node>& nodes) {
  std::vector<std::string_view> names;
  for (const Node& node : nodes) names.emplace_back(node.name);
  return names;
}

std::string no_such_node(const Config& config, std::string_view name) {
  const std::string problem = "no [[node]] is named " + quote(name);
  if (config.nodes.empty()) return problem + "; the config has none";
  const auto guess = nearest(name, names_of(config.nodes));
  return guess ? fmt::format("{}; did you mean {}?", problem, quote(*guess))
               : fmt::format("{}; the nodes are {}", problem, fmt::join(names_of(config.nodes), ", "));
}

// The config gives the first node's admin address. Nodes on loopback share that node's host, and so cannot
// share its port.
void move_admin_address(Config& config) {
  Server& server = config.server;
  if (!is_loopback(server.admin_host)) server.admin_host = config.node.host;
  if (is_loopback(config.node.host)) server.admin_port = 0;
}

// Likewise for the API's address, unless it is one that every host has.
void move_api_address(Config& config) {
  std::string& host = config.server.host;
  if (!is_loopback(host) && host != "0.0.0.0" && host != "::") host = config.node.host;
}

void check_fronts(const Config& config) {
  const auto runs_gateway = [&](const Node& node) { return config.runs_gateway(node); };
  if (!config.nodes.empty() && std::ranges::none_of(config.nodes, runs_gateway))
    refuse(config, "node." + config.nodes.front().name + ".front",
           "no [[node]] has front = true, so nothing would take requests");
  for (const Node& node : config.nodes) {
    if (node.api_port && !runs_gateway(node))
      refuse(config, "node." + node.name + ".api_port", "node.api_port needs front = true");
  }
}

void check_address(const Config& config, const Node& node) {
  const std::string key = "node." + node.name;
  if (node.host == "0.0.0.0" || node.host.find_first_of(":/ ") != std::string::npos) {
    refuse(config, key + ".host",
           fmt::format("node.host is {}, but must be the one IPv4 address, or a name of it, at which the "
                       "other nodes reach this one; its port goes in node.port",
                       quote(node.host)));
  }
  const Node& first = *std::ranges::find(config.nodes, node.address(), &Node::address);
  if (&first != &node) {
    refuse(config, key,
           fmt::format("nodes {} and {} are both at {}; give each a host or a port of its own", first.name,
                       node.name, node.address()));
  }
  if (is_loopback(node.host) != is_loopback(config.nodes.front().host)) {
    const Node& unreachable = is_loopback(node.host) ? node : config.nodes.front();
    refuse(config, "node." + unreachable.name,
           fmt::format("node {} is at {}, where other hosts cannot reach it; set its host", unreachable.name,
                       unreachable.host));
  }
}

void place(const Config& config, Group& group) {
  const std::string key = "group." + group.name;
  if (config.lines.contains(key + ".name") && std::ranges::count(config.nodes, group.name, &Node::name) > 0)
    refuse(config, key + ".name", fmt::format("a group and a node are both named {}", quote(group.name)));
  if (group.node.empty() && config.nodes.size() == 1) group.node = config.nodes.front().name;
  if (group.node.empty() && !config.nodes.empty()) {
    refuse(config, key,
           fmt::format("{} needs a [[group]] whose node is one of {}", group.name,
                       fmt::join(names_of(config.nodes), ", ")));
  }
  if (!group.node.empty() && std::ranges::count(config.nodes, group.node, &Node::name) == 0)
    refuse(config, key + ".node", no_such_node(config, group.node));
}

}  // namespace

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

void settle_nodes(Config& config) {
  for (const Node& node : config.nodes) {
    check_address(config, node);
    if (node.host_size && config.hicache.host_size == 0)
      refuse(config, "node." + node.name + ".host_size", "node.host_size needs a [hicache] table");
  }
  check_fronts(config);
  for (Group& group : config.groups) place(config, group);
  for (const Node& node : config.nodes) {
    if (config.runs_gateway(node) || config.may_coordinate(node) ||
        std::ranges::count(config.groups, node.name, &Group::node) > 0)
      continue;
    refuse(config, "node." + node.name,
           fmt::format("no [[group]] has node = {}; only a node that runs the front may have none",
                       quote(node.name)));
  }
}

std::string node_of_this_host(const Config& config) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const std::string_view whole = host.data();
  for (const Node& node : config.nodes) {
    if (node.name == whole || node.name == whole.substr(0, whole.find('.'))) return node.name;
  }
  return {};
}

Config for_node(Config config, std::string_view name) {
  if (name.empty() && config.nodes.empty()) return config;
  if (name.empty()) {
    refuse(config, "node",
           fmt::format("say which node this is with --node NAME; the nodes are {}",
                       fmt::join(names_of(config.nodes), ", ")));
  }
  const auto own = std::ranges::find(config.nodes, name, &Node::name);
  if (own == config.nodes.end()) refuse(config, "node", no_such_node(config, name));
  config.node = *own;
  if (own->host_size) {
    config.hicache.is_on_other_nodes = *own->host_size == 0;
    config.hicache.host_size = *own->host_size;
  }
  config.cluster.state_dir /= own->name;
  config.server.port = own->api_port.value_or(config.server.port);
  if (!config.is_first(*own)) {
    move_admin_address(config);
    move_api_address(config);
  }
  for (Group& group : std::exchange(config.groups, {}))
    (group.node == name ? config.groups : config.other_groups).push_back(std::move(group));
  return config;
}

}  // namespace baton::config
