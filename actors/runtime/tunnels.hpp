// Tunnels carries actors' links and KV between hosts. Each link gets its own connection, with mutual TLS.
//
// A process dials a peer on another host through its own node, and the peer's node connects to the peer's
// Unix socket. So only nodes hold keys and ports, and no byte from an untrusted peer gets past the handshake.
//
// The certificate's file is read again every second. When a peer's certificate expires, or its authority is
// no longer in the file, the peer's tunnels are closed. But a lost link is never made again, so the peer
// first gets a few seconds to keep the tunnels: it must prove, over a new connection with a valid
// certificate, that it holds their other ends.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "messages/base.pb.h"

namespace baton::actors {

struct TunnelSettings {
  std::filesystem::path certificate_file;
  std::string first_node_address;  // "host:port"
  // A connection is closed once its peer's kernel has been silent for this long.
  std::chrono::milliseconds timeout;
};

// The threads of Tunnels never end, so the object must live as long as the process.
class Tunnels {
 public:
  // Throws std::runtime_error if the certificate is unusable.
  explicit Tunnels(TunnelSettings settings);
  ~Tunnels();

  // Takes ownership of the listening TCP socket. Outgoing connections are bound to the same IP address.
  void start(const msg::Process& node, const std::filesystem::path& socket_folder, int socket);

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace baton::actors
