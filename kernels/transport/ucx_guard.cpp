#include "kernels/transport/ucx_guard.hpp"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <ucs/type/status.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

namespace baton::kernels {
namespace {

struct Guards {
  std::mutex mutex;
  std::map<in_port_t, std::uint64_t> passwords;
  std::set<in_addr_t> trusted_hosts;
};

// Never destroyed, since UCX's thread may accept while the process ends.
Guards& guards() {
  static Guards& all = *new Guards;
  return all;
}

// `call` is getsockname or getpeername. All zeros unless the socket is one of IPv4.
sockaddr_in address_by(int (*call)(int, sockaddr*, socklen_t*), int socket) {
  sockaddr_in address{};
  socklen_t size = sizeof(address);
  const bool is_known = call(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0;
  return is_known && address.sin_family == AF_INET ? address : sockaddr_in{};
}

// The kernel then holds a connection back until its first bytes are there to be looked at.
void defer_accepts_on(in_port_t port) {
  constexpr int seconds = 120;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int socket = std::stoi(entry.path().filename());
    if (address_by(getsockname, socket).sin_port == port)
      setsockopt(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof(seconds));
  }
}

bool starts_with_password(int connection, std::uint64_t password) {
  std::array<char, 512> first{};
  const ssize_t size = recv(connection, first.data(), first.size(), MSG_PEEK | MSG_DONTWAIT);
  return size > 0 && memmem(first.data(), size, &password, sizeof(password)) != nullptr;
}

bool is_welcome(int listener, int connection) {
  const in_addr_t host = address_by(getpeername, connection).sin_addr.s_addr;
  Guards& all = guards();
  const std::scoped_lock lock(all.mutex);
  const auto password = all.passwords.find(address_by(getsockname, listener).sin_port);
  if (password == all.passwords.end())
    return ntohl(host) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || all.trusted_hosts.contains(host);
  if (!starts_with_password(connection, password->second)) return false;
  all.trusted_hosts.insert(host);
  return true;
}

}  // namespace

ListenerGuard::ListenerGuard(const sockaddr_in& listener, std::uint64_t password) : port_(listener.sin_port) {
  defer_accepts_on(port_);
  const std::scoped_lock lock(guards().mutex);
  guards().passwords[port_] = password;
}

ListenerGuard::~ListenerGuard() {
  const std::scoped_lock lock(guards().mutex);
  guards().passwords.erase(port_);
}

void trust_host(in_addr host) {
  const std::scoped_lock lock(guards().mutex);
  guards().trusted_hosts.insert(host.s_addr);
}

}  // namespace baton::kernels

extern "C" [[gnu::visibility("default")]] ucs_status_t ucs_socket_accept(int listener, sockaddr* address,
                                                                         socklen_t* size, int* connection) {
  static const auto ucx_accept = reinterpret_cast<decltype(&ucs_socket_accept)>(dlsym(RTLD_NEXT, __func__));
  while (true) {
    const ucs_status_t status = ucx_accept(listener, address, size, connection);
    if (status != UCS_OK || baton::kernels::is_welcome(listener, *connection)) return status;
    close(*connection);
  }
}
