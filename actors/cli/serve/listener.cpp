#include "actors/cli/serve/listener.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

namespace baton::cli {

Listener Listener::for_clients(const config::Config& config) {
  const Keys keys = config.is_first(config.node) && !config.node.api_port
                        ? Keys{"server.", "[server]"}
                        : Keys{"node." + config.node.name + ".api_", "its [[node]], as api_port"};
  Listener listener(config, keys, config.server.host, config.server.port, AF_UNSPEC);
  if (!config.server.tls_certificate.empty()) listener.scheme_ = "https";
  return listener;
}

Listener Listener::for_admin(const config::Config& config) {
  return {
      config, {"server.admin_", "[server]"}, config.server.admin_host, config.server.admin_port, AF_UNSPEC};
}

Listener Listener::for_nodes(const config::Config& config) {
  const config::Node& node = config.node;
  return {config, {"node." + node.name + ".", "its [[node]]"}, node.host, node.port, AF_INET};
}

Listener::Listener(const config::Config& config, Keys keys, std::string host, int port, int family)
    : config_(config), keys_(std::move(keys)), host_(std::move(host)), port_(port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host_.c_str(), std::to_string(port_).c_str(), &hints, &found);
  if (error != 0) fail("host", gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);

  descriptor_ = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  if (descriptor_ < 0 || setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(descriptor_, address->ai_addr, address->ai_addrlen) != 0) {
    fail_with_errno();
  }
}

void Listener::listen() const {
  if (::listen(descriptor_, SOMAXCONN) != 0) fail_with_errno();
}

std::string Listener::host() const {
  return host_and_port().first;
}

std::string Listener::url() const {
  const auto [host, port] = host_and_port();
  return host.find(':') == std::string::npos ? fmt::format("{}://{}:{}", scheme_, host, port)
                                             : fmt::format("{}://[{}]:{}", scheme_, host, port);
}

std::pair<std::string, std::string> Listener::host_and_port() const {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

void Listener::fail(const char* key, const std::string& why) const {
  throw config::ConfigError(fmt::format("{}: cannot listen on {} port {}: {}",
                                        config_.where(keys_.prefix + key), host_, port_, why));
}

void Listener::fail_with_errno() const {
  if (errno == EADDRINUSE)
    fail("port", "the port is already in use; free it, or set another under " + keys_.table);
  fail(errno == EADDRNOTAVAIL ? "host" : "port", std::strerror(errno));
}

}  // namespace baton::cli
