#include "kernels/transport/kv_wire.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <stdexcept>
#include <vector>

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

Interface interface_with(const std::string& host) {
  if (host.starts_with("127.")) return {"lo", {htonl(INADDR_LOOPBACK)}};
  std::vector<Interface> all;
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET)
      all.push_back({entry->ifa_name, reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr});
  }
  freeifaddrs(list);
  const auto found = std::ranges::find_if(
      all, [&](const Interface& each) { return each.address.s_addr == inet_addr(host.c_str()); });
  if (found == all.end()) throw std::runtime_error("no network interface has the address " + host);
  return *std::ranges::find(all, found->name, &Interface::name);
}

// TCP, because over shared memory UCX never completes a send to a peer that died, and all senders share one
// queue, which a sender that stops halfway through a message blocks for the others.
UcxWorker make_kv_worker(bool on_gpu, const std::string& interface, std::uint64_t password) {
  return {UCP_FEATURE_AM,
          {{"TLS", on_gpu ? "tcp,cuda_copy,cuda_ipc" : "tcp"},
           {"NET_DEVICES", interface.c_str()},
           {"SOCKADDR_TLS_PRIORITY", "tcp"},
           {"KEEPALIVE_INTERVAL", "inf"},  // The kernel closes a dead peer's sockets.
           // With a blocking connect, UCX 1.13 aborts if the peer dies just after accepting.
           {"CONN_NB", "y"},
           {"RNDV_SCHEME", "get_zcopy"},  // No peer writes into our memory.
           {"ENABLE_GET_ZCOPY", "on"},    // By default cuda_ipc reads only over NVLink.
           {"TX_SEG_SIZE", "256k"},
           {"RX_SEG_SIZE", "256k"}},
          password};
}

}  // namespace baton::kernels
