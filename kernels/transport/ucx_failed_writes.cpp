// Keeps a peer's death from aborting a rank that is writing to it over TCP.
//
// If UCX has written part of a zero-copy message, and the write of the rest fails, it completes the message
// twice, and fails an assertion. It handles a failed read correctly. So this file overrides UCX's vectored
// write: a failure is reported as a full socket, and UCX learns of it from its next read.
#include <dlfcn.h>
#include <sys/socket.h>
#include <ucs/sys/sock.h>

#include <cstddef>

namespace {

// Newer UCX also writes to netlink sockets, and there it retries for as long as the socket is full.
bool is_stream(int socket) {
  int type = 0;
  socklen_t length = sizeof(type);
  return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &length) == 0 && type == SOCK_STREAM;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] ucs_status_t ucs_socket_sendv_nb(int socket, iovec* parts,
                                                                           std::size_t count,
                                                                           std::size_t* written) {
  static const auto ucx_own = reinterpret_cast<decltype(&ucs_socket_sendv_nb)>(dlsym(RTLD_NEXT, __func__));
  const ucs_status_t status = ucx_own(socket, parts, count, written);
  if (status == UCS_OK || status == UCS_ERR_NO_PROGRESS || !is_stream(socket)) return status;
  shutdown(socket, SHUT_RDWR);  // Whatever the error was, the next read now finds the connection closed.
  *written = 0;
  return UCS_ERR_NO_PROGRESS;
}
