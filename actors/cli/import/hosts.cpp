#include "actors/cli/import/hosts.hpp"

#include <algorithm>
#include <cctype>

#include "actors/cli/import/workers.hpp"
#include "config/nodes.hpp"

namespace baton::sglang {
namespace {

// Stands for the host of the commands that name none. No host's name has a space.
constexpr const char* here = "this host";

bool is_host_name(const Word& word) {
  const auto is_plain = [](unsigned char letter) { return letter < 128 && std::isalnum(letter) != 0; };
  const auto is_allowed = [&](char letter) {
    return is_plain(letter) || letter == '-' || letter == '.' || letter == '_';
  };
  return !word.empty() && word.size() < 254 && is_plain(word.front()) &&
         std::ranges::all_of(word, is_allowed);
}

// For each host, the set of its names and addresses.
class Aliases {
 public:
  void add(const Words& names) {
    Words merged;
    std::erase_if(hosts_, [&](const Words& known) {
      const bool is_same = std::ranges::any_of(names, [&](const Word& name) { return has(known, name); });
      if (is_same) merged.insert(merged.end(), known.begin(), known.end());
      return is_same;
    });
    for (const Word& name : names) {
      if (std::ranges::count(merged, name) == 0) merged.push_back(name);
    }
    hosts_.push_back(std::move(merged));
  }

  // Null if no set has it.
  const Words* find(const Word& name) const {
    const auto found = std::ranges::find_if(hosts_, [&](const Words& known) { return has(known, name); });
    return found != hosts_.end() ? &*found : nullptr;
  }

 private:
  static bool has(const Words& known, const Word& name) {
    return std::ranges::any_of(known, [&](const Word& each) { return is_same_host(each, name); });
  }

  std::vector<Words> hosts_;
};

class HostFinder {
 public:
  HostFinder(Process* router, std::vector<Pairing> pairings)
      : router_(router), pairings_(std::move(pairings)) {
    for (const Pairing& pairing : pairings_) names_.push_back(names_of(pairing));
    for (std::size_t index = 0; index < pairings_.size(); ++index) {
      if (names_[index].empty()) names_[index] = {neighbour_of(index)};
      aliases_.add(names_[index]);
    }
  }

  Layout lay_out(std::vector<std::string>& warnings) {
    const Word front = find_front();
    std::vector<const Words*> hosts = {aliases_.find(front.empty() ? names_.front().front() : front)};
    Layout layout;
    for (std::size_t index = 0; index < pairings_.size(); ++index) {
      const Words* host = aliases_.find(names_[index].front());
      if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
      const std::size_t place = std::ranges::find(hosts, host) - hosts.begin();
      layout.workers.push_back({pairings_[index].server, place});
    }
    for (const Words* host : hosts)
      layout.hosts.push_back({name_for(*host, layout.hosts), address_among(*host)});
    if (hosts.size() > 1 && front.empty() && router_ != nullptr) {
      warnings.push_back("no command says on which host the router ran, so the front runs on " +
                         layout.hosts.front().name +
                         "; to give it a host of its own, put a [[node]] for that host first");
    }
    return layout;
  }

 private:
  // A URL may name the router's own host, or a container beside it.
  static bool is_local(const Pairing& pairing) {
    const Surroundings& around = pairing.server->surroundings;
    const Word& host = pairing.url->host;
    const bool is_container =
        std::ranges::count(around.container_names, host) > 0 && !is_same_host(host, around.host);
    return is_own_address(host) || is_container || (around.is_container && host.starts_with("172.17.0."));
  }

  Words names_of(const Pairing& pairing) const {
    Words names = pairing.is_copy ? Words() : host_names_of(*pairing.server);
    const Word& prompt = pairing.server->surroundings.prompt_host;
    // A prompt may show a container's name, or that of a login host. The router's URLs are surer.
    if (!pairing.url && names.empty() && !is_own_address(prompt)) names.push_back(prompt);
    if (!pairing.url) return names;
    if (!is_local(pairing)) {
      names.insert(names.begin(), pairing.url->host);
    } else if (names.empty() || pairing.server->surroundings.host.empty() ||
               pairing.server->surroundings.host == router_->surroundings.host) {
      names.emplace_back(here);
    }
    return names;
  }

  // The host of a server that names none. If --host names the only host of the other servers, this server is
  // taken to be there too, unless its port is in use there.
  Word neighbour_of(std::size_t own) const {
    Word host;
    for (std::size_t index = 0; index < pairings_.size(); ++index) {
      if (names_[index].empty()) continue;
      Process& other = *pairings_[index].server;
      const bool is_second_host = !host.empty() && !is_same_host(host, names_[index].front());
      if (is_second_host || !other.surroundings.host.empty() ||
          port_of(other) == port_of(*pairings_[own].server))
        return here;
      host = names_[index].front();
    }
    return host.empty() ? here : host;
  }

  bool any_server(Word Surroundings::*name) const {
    return std::ranges::any_of(
        pairings_, [&](const Pairing& each) { return !(each.server->surroundings.*name).empty(); });
  }

  // Whether the router reaches a server by loopback, or no command but its own names a host.
  bool is_router_here() const {
    for (std::size_t index = 0; index < pairings_.size(); ++index) {
      if (pairings_[index].url && std::ranges::count(names_[index], here) > 0) return true;
    }
    const auto names_none = [](const Words& names) { return names == Words{here}; };
    return router_->surroundings.host.empty() && std::ranges::all_of(names_, names_none);
  }

  // Where ssh or prompts tell hosts apart, the router is on the host of the servers that were started in the
  // same way.
  Words names_of_routers_neighbours() const {
    if (!any_server(&Surroundings::host) && !any_server(&Surroundings::prompt_host)) return {};
    const Surroundings& around = router_->surroundings;
    std::set<const Words*> hosts;
    for (std::size_t index = 0; index < pairings_.size(); ++index) {
      const Surroundings& there = pairings_[index].server->surroundings;
      const bool is_beside = there.host == around.host && there.prompt_host == around.prompt_host;
      if (is_beside && !pairings_[index].is_copy) hosts.insert(aliases_.find(names_[index].front()));
    }
    return hosts.size() == 1 ? **hosts.begin() : Words();
  }

  // A name of the router's host, or nothing.
  Word find_front() {
    if (router_ == nullptr) return {};
    Words names = host_names_of(*router_);
    if (is_router_here()) names.emplace_back(here);
    // An unknown, as in --host $ADDRESS, counts if a URL has it too.
    const Setting* bound = router_->find("--host");
    if (bound != nullptr && aliases_.find(bound->word()) != nullptr) names.push_back(bound->word());
    if (names.empty()) names = names_of_routers_neighbours();
    // A prompt alone could be another name of a host that a URL has.
    const Word& prompt = router_->surroundings.prompt_host;
    const bool prompts_differ = any_server(&Surroundings::prompt_host) || aliases_.find(prompt) != nullptr;
    if (!is_own_address(prompt) && (names.empty() ? prompts_differ : names == Words{here}))
      names.push_back(prompt);
    if (names.empty()) return {};
    aliases_.add(names);
    return names.front();
  }

  // The router's URLs come first, since other hosts did reach those addresses. ssh's names may be aliases.
  Word address_among(const Words& names) const {
    const auto rank = [&](const Word& name) {
      const bool is_in_url = std::ranges::any_of(
          pairings_, [&](const Pairing& each) { return each.url && each.url->host == name; });
      return std::tuple(is_host_name(name), name != here, is_in_url, is_ipv4(name));
    };
    const Word& best = *std::ranges::max_element(names, {}, rank);
    return best == here ? Word() : best;
  }

  // `baton up` runs the node that is named like its host, so the host's name is the best node name.
  static std::string name_for(const Words& names, const std::vector<Host>& earlier) {
    const auto is_free = [&](const std::string& name) {
      return std::ranges::count(earlier, name, &Host::name) == 0;
    };
    for (const Word& name : names) {
      std::string first_label = name.substr(0, name.find('.'));
      if (is_host_name(name) && !is_ipv4(name) && first_label.size() < 64 && is_free(first_label))
        return first_label;
    }
    std::size_t number = earlier.size() + 1;
    while (!is_free("host-" + std::to_string(number))) ++number;
    return "host-" + std::to_string(number);
  }

  Process* router_;
  std::vector<Pairing> pairings_;
  std::vector<Words> names_;  // For each pairing.
  Aliases aliases_;
};

// The router tells which of a script's branches ran.
void drop_unrouted(std::vector<Process>& processes, std::vector<std::string>& warnings) {
  std::vector<std::string> ignored;
  std::set<const Process*> routed;
  std::set<Role> listed_roles;
  for (const Pairing& pairing : pair_workers(processes, ignored)) {
    if (!pairing.url) continue;
    routed.insert(pairing.server);
    listed_roles.insert({pairing.server->role, Role::mixed});
  }
  std::vector<Process> kept;
  for (Process& process : processes) {
    const bool is_doubtful = !process.condition.empty();
    const bool is_left_out = is_doubtful && listed_roles.contains(process.role) && !routed.contains(&process);
    if (is_doubtful) {
      warnings.push_back(process.place.text() + ": this command runs " + process.condition +
                         (is_left_out ? "; it was left out, since the router does not name it" : ""));
    }
    if (!is_left_out) kept.push_back(std::move(process));
  }
  processes = std::move(kept);
  check_roles(processes);
}

}  // namespace

Layout lay_out(std::vector<Process>& processes, std::vector<std::string>& warnings) {
  drop_unrouted(processes, warnings);
  Process* router = processes.front().role == Role::router ? &processes.front() : nullptr;
  return HostFinder(router, pair_workers(processes, warnings)).lay_out(warnings);
}

std::vector<Table> node_tables(const Layout& layout, std::vector<std::string>& warnings) {
  if (layout.hosts.size() == 1) return {Table("node")};
  // Addresses such as 127.0.0.2 stand for hosts in a trial on one machine.
  const bool is_trial =
      std::ranges::any_of(layout.hosts, [](const Host& host) { return config::is_loopback(host.address); });
  std::vector<Table> nodes;
  for (const Host& host : layout.hosts) {
    Table& node = nodes.emplace_back("node");
    node.add("name", host.name);
    if (is_host_name(host.address) || (is_trial && host.address.empty())) {
      node.add("host", host.address.empty() ? "127.0.0.1" : host.address);
      continue;
    }
    const std::string was =
        host.address.empty() ? "no command has its address" : "it was " + excerpt(host.address);
    node.add("host", host.name + ".invalid", "Fill in an IPv4 address or a name: " + was);
    warnings.push_back("fill in the host of node " + host.name + ", as an IPv4 address or a name: " + was);
  }
  // The router's command may have the name of a host whose address a URL has, or the other way round.
  const Host& front = layout.hosts.front();
  const auto is_named_otherwise = [&](const Host& host) {
    return is_ipv4(host.address) != is_ipv4(front.address);
  };
  if (std::ranges::count(layout.workers, 0U, &Worker::host) == 0 &&
      std::ranges::any_of(layout.hosts, is_named_otherwise)) {
    nodes.front().add("port", std::int64_t{config::Node{}.port + 1},
                      "In case another node is on this host too.");
  }
  return nodes;
}

}  // namespace baton::sglang
