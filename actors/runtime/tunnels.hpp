// Carries the links between hosts, each as a connection of its own, with mutual TLS.
//
// A process dials a peer on another host through its own node, and the peer's node connects to the peer's
// Unix socket. So only nodes hold keys and ports, and no byte of a stranger's gets past the handshake.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "messages/base.pb.h"

namespace baton::actors {

struct TunnelSettings {
  std::filesystem::path certificate_file;
  std::string front_node_address;  // "host:port"
  // A connection is closed once its peer's kernel has been silent for this long.
  std::chrono::milliseconds timeout;
};

// Its thread never ends, so it lives as long as the process.
class Tunnels {
 public:
  // Throws std::runtime_error if the certificate is of no use.
  explicit Tunnels(TunnelSettings settings);
  ~Tunnels();

  // Takes ownership of the TCP socket, which listens.
  void start(const msg::Process& node, const std::filesystem::path& socket_folder, int socket);

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace baton::actors
