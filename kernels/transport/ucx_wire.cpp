#include "kernels/transport/ucx_wire.hpp"

#include <arpa/inet.h>

#include <array>
#include <cstdlib>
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

// UCX's shared-memory transport is left out. Over it, a send to a dead peer never completes. Also, all
// senders share one queue there, so a sender that stops halfway through a message blocks the others.
UcxWorker make_kv_worker(bool on_gpu, const Interface& interface, std::uint64_t password) {
  const std::string transports = on_gpu ? "tcp,ib,cuda_copy,cuda_ipc" : "tcp,ib";
  const char* chosen = std::getenv("UCX_NET_DEVICES");
  return {{{"TLS", transports},
           {"NET_DEVICES", network_devices(interface, chosen != nullptr ? chosen : "")},
           {"SOCKADDR_TLS_PRIORITY", "tcp"},
           {"KEEPALIVE_INTERVAL", "inf"},  // The kernel closes a dead peer's sockets.
           // With a blocking connect, UCX 1.13 aborts if the peer dies just after accepting.
           {"CONN_NB", "y", "TCP_"},
           {"RNDV_SCHEME", "get_zcopy"},             // No peer writes into our memory.
           {"ENABLE_GET_ZCOPY", "on", "CUDA_IPC_"},  // By default cuda_ipc reads only over NVLink.
           {"TX_SEG_SIZE", "256k", "TCP_"},
           {"RX_SEG_SIZE", "256k", "TCP_"}},
          password};
}

}  // namespace baton::kernels
