#include "actors/cli/http_socket.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

namespace baton::cli {

HttpSocket::HttpSocket(const config::Config& config, std::string prefix, std::string host, int port)
    : config_(config), prefix_(std::move(prefix)), host_(std::move(host)), port_(port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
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

void HttpSocket::listen() const {
  if (::listen(descriptor_, SOMAXCONN) != 0) fail_with_errno();
}

std::string HttpSocket::url() const {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return address.ss_family == AF_INET6 ? fmt::format("http://[{}]:{}", host.data(), port.data())
                                       : fmt::format("http://{}:{}", host.data(), port.data());
}

void HttpSocket::fail(const char* key, const std::string& why) const {
  throw config::ConfigError(fmt::format("{}: cannot listen on {} port {}: {}",
                                        config_.where("server." + prefix_ + key), host_, port_, why));
}

void HttpSocket::fail_with_errno() const {
  if (errno == EADDRINUSE) fail("port", "the port is already in use; free it, or set another under [server]");
  fail(errno == EADDRNOTAVAIL ? "host" : "port", std::strerror(errno));
}

}  // namespace baton::cli
