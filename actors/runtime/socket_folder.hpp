// The Unix sockets by which the processes of one host find each other. Whoever cannot enter their folder
// cannot talk to the cluster.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "messages/base.pb.h"

namespace baton::actors {

class SocketFolder {
 public:
  explicit SocketFolder(const std::filesystem::path& folder);
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  // Each returns a socket that the caller owns. Neither waits for the peer.
  int listen_as(const msg::Process& process) const;
  std::optional<int> connect_to(const msg::Process& process) const;

  // The node's tunnels take the connections that are for other nodes.
  int listen_for_tunnels() const;
  std::optional<int> connect_through_tunnel(const msg::Process& from, const msg::Process& to) const;

  void remove(const msg::Process& process) const;

 private:
  std::string path_of(const msg::Process& process) const;

  int folder_;
};

}  // namespace baton::actors
