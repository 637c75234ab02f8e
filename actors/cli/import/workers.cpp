#include "actors/cli/import/workers.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::sglang {
namespace {

constexpr std::size_t most_urls = 1024;

Word value_or(Process& process, std::string_view name, const Word& fallback) {
  const Setting* setting = process.find(name);
  return setting != nullptr && !setting->values.empty() ? setting->values.front() : fallback;
}

std::vector<Address> take_urls(Process& router, Role role) {
  const char* name = role == Role::mixed ? "--worker-urls" : role == Role::prefill ? "--prefill" : "--decode";
  std::vector<Address> urls;
  std::set<std::pair<Word, Word>> seen;
  for (Setting& setting : router.settings) {
    if (setting.name != name) continue;
    setting.is_taken = true;
    for (const Word& value : setting.values) {
      // A bootstrap port may follow the URL of a prefill server.
      const bool is_first = &value == setting.values.data();
      if (!is_first && role != Role::mixed && value.find("://") == value.npos) continue;
      const Address url = address_of(value);
      if (seen.emplace(url.host, url.port).second) urls.push_back(url);
      if (urls.size() > most_urls) setting.fail("has more than " + std::to_string(most_urls) + " URLs");
    }
  }
  return urls;
}

// How well a server's command fits a URL. The host counts most, and then the port. At 0 or below, the
// command names another address.
int fit_of(Process& server, const Address& url, Process& router) {
  Words names = host_names_of(server);
  const auto is_named = [&](const Word& host) {
    return std::ranges::any_of(names, [&](const Word& name) { return is_same_host(name, host); });
  };
  const bool has_other_ip = is_ipv4(url.host) && !is_own_address(url.host) && !is_named(url.host) &&
                            std::ranges::any_of(names, is_ipv4);
  const Surroundings& around = server.surroundings;
  const bool is_beside_router =
      around.host == router.surroundings.host && names.size() == (around.host.empty() ? 0U : 1U);
  names.insert(names.end(), around.container_names.begin(), around.container_names.end());
  names.push_back(around.prompt_host);
  names.push_back(value_or(server, "--host", ""));
  const int port = port_of(server) == url.port ? 2 : 0;
  if (is_own_address(url.host)) return 1 + port + (is_beside_router ? 4 : 0);
  if (is_named(url.host)) return 9 + port;
  return has_other_ip ? port - 2 : 1 + port;
}

// The pairs that fit best are made first. Pairs that fit equally are made in the order of the text.
std::vector<Pairing> pair_role(const std::vector<Process*>& servers, const std::vector<Address>& urls,
                               Process& router) {
  std::vector<std::tuple<int, std::size_t, std::size_t>> candidates;
  for (std::size_t url = 0; url < urls.size(); ++url) {
    for (std::size_t server = 0; server < servers.size(); ++server) {
      candidates.emplace_back(-fit_of(*servers[server], urls[url], router), url, server);
    }
  }
  std::ranges::sort(candidates);
  std::vector<Pairing> pairings(urls.size());
  std::vector<bool> is_paired(servers.size());
  for (const bool is_copy : {false, true}) {
    for (const auto& [misfit, url, server] : candidates) {
      // With as many commands as URLs, two addresses that differ are taken to be one host's addresses on two
      // networks.
      const bool is_free = !is_paired[server] && (misfit < 0 || urls.size() == servers.size());
      if (pairings[url].server != nullptr || !(is_copy || is_free)) continue;
      pairings[url] = {servers[server], urls[url], is_copy};
      is_paired[server] = true;
    }
  }
  for (std::size_t server = 0; server < servers.size(); ++server) {
    if (!is_paired[server]) pairings.push_back({servers[server]});
  }
  return pairings;
}

std::vector<Process*> servers_of(std::vector<Process>& processes, Role role) {
  std::vector<Process*> servers;
  for (Process& process : processes) {
    if (process.role == role) servers.push_back(&process);
  }
  return servers;
}

}  // namespace

std::vector<Pairing> pair_workers(std::vector<Process>& processes, std::vector<std::string>& warnings) {
  Process* router = processes.front().role == Role::router ? &processes.front() : nullptr;
  if (router != nullptr) router->take("--pd-disaggregation");
  std::vector<Pairing> pairings;
  for (const Role role : {Role::prefill, Role::decode, Role::mixed}) {
    const std::vector<Process*> servers = servers_of(processes, role);
    const std::vector<Address> urls = router != nullptr ? take_urls(*router, role) : std::vector<Address>();
    if (!urls.empty() && urls.size() != servers.size()) {
      const bool copies = !servers.empty() && urls.size() > servers.size();
      warnings.push_back(fmt::format(
          "{}: {} servers: the router has {}, and the commands start {}; {}", router->place.text(),
          to_string(role), urls.size(), servers.size(),
          copies ? "the others are taken to run the same commands" : "the groups follow the commands"));
    }
    if (urls.empty() || servers.empty()) {
      for (Process* server : servers) pairings.push_back({server});
    } else {
      for (const Pairing& pairing : pair_role(servers, urls, *router)) pairings.push_back(pairing);
    }
  }
  return pairings;
}

Words host_names_of(Process& process) {
  Words names;
  if (!process.surroundings.host.empty()) names.push_back(process.surroundings.host);
  for (const char* setting : {"--host", "SGLANG_HOST_IP", "--dist-init-addr"}) {
    const Word address = address_of(value_or(process, setting, "")).host;
    // An unknown, such as $(hostname -i) or $LOCAL_IP, may be the same text on every host.
    if (!is_own_address(address) && !has_unknown(address)) names.push_back(address);
  }
  const auto published = process.surroundings.ports.find(value_or(process, "--port", default_port));
  if (published != process.surroundings.ports.end() && published->second.find(':') != Word::npos) {
    const Word address = address_of(published->second).host;
    if (!is_own_address(address) && !has_unknown(address)) names.push_back(address);
  }
  return names;
}

Word port_of(Process& server) {
  Word port = value_or(server, "--port", default_port);
  const auto published = server.surroundings.ports.find(port);
  if (published == server.surroundings.ports.end()) return port;
  return published->second.substr(published->second.rfind(':') + 1);
}

bool is_same_host(const Word& one, const Word& other) {
  const std::string first = lower_case(one);
  const std::string second = lower_case(other);
  const auto is_short_for = [](const std::string& name, const std::string& full) {
    return name.find('.') == name.npos && !is_ipv4(full) && full.starts_with(name + ".");
  };
  return !first.empty() && (first == second || is_short_for(first, second) || is_short_for(second, first));
}

bool is_ipv4(const Word& host) {
  return host.find_first_not_of("0123456789.") == host.npos && std::ranges::count(host, '.') == 3;
}

}  // namespace baton::sglang
