// Opens the Unix sockets through which a rank's KV link and its collective reach their peers.
#pragma once

#include <filesystem>
#include <memory>

#include "actors/runtime/socket_folder.hpp"
#include "kernels/transport/shared_memory.hpp"

namespace baton::actors {

// A rank's address is its msg::Process, serialized. A rank of another node is reached through a tunnel.
inline kernels::PrivateSocket open_rank_socket(const std::filesystem::path& socket_folder,
                                               const msg::Process& self, Channel channel) {
  const auto folder = std::make_shared<SocketFolder>(socket_folder);
  const auto connect = [folder, self, channel](const std::string& address) {
    msg::Process peer;
    if (!peer.ParseFromString(address)) return kernels::Descriptor();
    return kernels::Descriptor(folder->dial(self, peer, channel).value_or(-1));
  };
  return {kernels::Descriptor(folder->listen_as(self, channel)), self.SerializeAsString(), connect};
}

}  // namespace baton::actors
