#include "kernels/transport/kv_wire.hpp"

#include <arpa/inet.h>

#include <array>
#include <sstream>

namespace baton::kernels {

std::optional<KvAddress> KvAddress::parse(const std::string& text) {
  KvAddress address{.socket = {.sin_family = AF_INET}};
  std::istringstream stream(text);
  std::string host;
  std::uint16_t port = 0;
  char slash = 0;
  std::getline(stream, host, ':') >> port >> slash >> address.link;
  if (!stream || slash != '/') return std::nullopt;
  if (inet_pton(AF_INET, host.c_str(), &address.socket.sin_addr) != 1) return std::nullopt;
  address.socket.sin_port = htons(port);
  return address;
}

std::string KvAddress::to_string() const {
  std::array<char, INET_ADDRSTRLEN> host{};
  inet_ntop(AF_INET, &socket.sin_addr, host.data(), host.size());
  return std::string(host.data()) + ":" + std::to_string(ntohs(socket.sin_port)) + "/" + std::to_string(link);
}

}  // namespace baton::kernels
