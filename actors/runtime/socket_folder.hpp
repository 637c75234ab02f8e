// The folder of Unix sockets through which the processes of one host find each other. A user who cannot enter
// the folder cannot talk to the cluster.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "messages/base.pb.h"

namespace baton::actors {

// What a socket carries. Every process has a socket for its actors' messages, and a rank has the other two
// kinds as well.
enum class Channel { actors, kv, collective };

class SocketFolder {
 public:
  explicit SocketFolder(const std::filesystem::path& folder);
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  // Each of these functions returns a socket that the caller owns, and none waits for the peer.
  int listen_as(const msg::Process& process, Channel channel = Channel::actors) const;
  std::optional<int> connect_to(const msg::Process& process, Channel channel = Channel::actors) const;
  // The socket on which the node's tunnels accept connections that are bound for other nodes.
  int listen_for_tunnels() const;
  // Connects to a process of this node directly, or to a process of another node through a tunnel.
  std::optional<int> dial(const msg::Process& from, const msg::Process& to, Channel channel) const;

  void remove(const msg::Process& process) const;

 private:
  std::string path_of(const msg::Process& process, Channel channel) const;

  int folder_;
};

}  // namespace baton::actors
