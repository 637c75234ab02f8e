#include "tests/kernels/transport/socket_faults.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>

using baton::tests::after_connect;
using baton::tests::resets_in_mid_write;

extern "C" int connect(int socket, const sockaddr* address, socklen_t length) {
  const long result = syscall(SYS_connect, socket, address, length);
  const int error = errno;
  if (after_connect) after_connect();
  errno = error;
  return static_cast<int>(result);
}

extern "C" ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  thread_local int half_written_socket = -1;
  if (resets_in_mid_write && socket == half_written_socket) {
    resets_in_mid_write = false;
    half_written_socket = -1;
    errno = ECONNRESET;
    return -1;
  }
  const std::span parts(message->msg_iov, message->msg_iovlen);
  const auto is_long = [](const iovec& part) { return part.iov_len > 65536; };
  if (!resets_in_mid_write || std::ranges::none_of(parts, is_long))
    return syscall(SYS_sendmsg, socket, message, flags);
  half_written_socket = socket;
  return syscall(SYS_sendto, socket, parts[0].iov_base, 1, flags, nullptr, 0);
}

extern "C" ssize_t send(int socket, const void* bytes, std::size_t length, int flags) {
  iovec part{.iov_base = const_cast<void*>(bytes), .iov_len = length};
  const msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  return sendmsg(socket, &message, flags);
}
