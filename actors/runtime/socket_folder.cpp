#include "actors/runtime/socket_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "actors/runtime/dial.hpp"

namespace baton::actors {
namespace {

msg::Process tunnels() {
  msg::Process process;
  process.set_name("tunnels");
  return process;
}

int open_socket() {
  return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

// `call` is bind or connect.
bool call_with_path(int (*call)(int, const sockaddr*, socklen_t), int socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

}  // namespace

SocketFolder::SocketFolder(const std::filesystem::path& folder)
    : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (folder_ < 0) throw std::system_error(errno, std::generic_category(), "cannot open " + folder.string());
}

SocketFolder::~SocketFolder() {
  close(folder_);
}

int SocketFolder::listen_as(const msg::Process& process, Channel channel) const {
  const int socket = open_socket();
  if (socket < 0 || !call_with_path(bind, socket, path_of(process, channel)) ||
      listen(socket, SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket in the state folder");
  }
  return socket;
}

std::optional<int> SocketFolder::connect_to(const msg::Process& process, Channel channel) const {
  const int socket = open_socket();
  if (socket < 0) return std::nullopt;
  if (call_with_path(connect, socket, path_of(process, channel))) return socket;
  close(socket);
  return std::nullopt;
}

int SocketFolder::listen_for_tunnels() const {
  return listen_as(tunnels());
}

std::optional<int> SocketFolder::dial(const msg::Process& from, const msg::Process& to,
                                      Channel channel) const {
  if (to.node() == from.node()) return connect_to(to, channel);
  msg::Dial dial;
  dial.set_is_for_kv(channel == Channel::kv);
  *dial.mutable_from() = from;
  *dial.mutable_to() = to;
  const std::string bytes = frame(dial);
  const std::optional<int> socket = connect_to(tunnels());
  // A new socket's buffer is large enough for these bytes. If the node is gone, the handshake finds that out.
  if (socket) send(*socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return socket;
}

void SocketFolder::remove(const msg::Process& process) const {
  for (const Channel channel : {Channel::actors, Channel::kv, Channel::collective})
    unlink(path_of(process, channel).c_str());
}

// A socket's path is limited to 107 bytes. Going through the folder's descriptor keeps the path short,
// however deep the folder is.
std::string SocketFolder::path_of(const msg::Process& process, Channel channel) const {
  std::string name = process.name();
  std::replace(name.begin(), name.end(), '/', '.');
  const char* ending = channel == Channel::kv ? ".kv" : channel == Channel::collective ? ".collective" : "";
  return fmt::format("/proc/self/fd/{}/{}.{}{}", folder_, name, process.counter(), ending);
}

}  // namespace baton::actors
