// Carries the links and the KV between hosts, each as a connection of its own, with mutual TLS.
//
// A process dials a peer on another host through its own node, and the peer's node connects to the peer's
// Unix socket. So only nodes hold keys and ports, and no byte of a stranger's gets past the handshake.
//
// The certificate's file is read again every second. When a peer's certificate expires, or its authority is
// no longer in the file, its tunnels are closed. But a lost link is never made again, so the peer first gets
// a few seconds to prove, over a new connection with a valid certificate, that it holds their other ends.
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

// Its threads never end, so it lives as long as the process.
class Tunnels {
 public:
  // Throws std::runtime_error if the certificate is of no use.
  explicit Tunnels(TunnelSettings settings);
  ~Tunnels();

  // Takes ownership of the TCP socket, which listens. Connections to other nodes come from its address too.
  void start(const msg::Process& node, const std::filesystem::path& socket_folder, int socket);

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace baton::actors
