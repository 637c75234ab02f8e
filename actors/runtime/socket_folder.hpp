// The Unix sockets by which the processes of one host find each other. Whoever cannot enter their folder
// cannot talk to the cluster.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "messages/base.pb.h"

namespace baton::actors {

// What a socket carries. Every process has one for its actors' messages, and a rank has the other two as
// well.
enum class Channel { actors, kv, collective };

class SocketFolder {
 public:
  explicit SocketFolder(const std::filesystem::path& folder);
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  // Each returns a socket that the caller owns. None waits for the peer.
  int listen_as(const msg::Process& process, Channel channel = Channel::actors) const;
  std::optional<int> connect_to(const msg::Process& process, Channel channel = Channel::actors) const;
  // The node's tunnels take the connections that are for other nodes.
  int listen_for_tunnels() const;
  // Connects to a process of this node, or through a tunnel to one of another.
  std::optional<int> dial(const msg::Process& from, const msg::Process& to, Channel channel) const;

  void remove(const msg::Process& process) const;

 private:
  std::string path_of(const msg::Process& process, Channel channel) const;

  int folder_;
};

}  // namespace baton::actors
