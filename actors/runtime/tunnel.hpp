// A Tunnel is one connection between two hosts: a Unix socket to a process of this node (`near`), and TLS to
// the other node (`far`). Include this header only from this folder, since it brings in Asio.
#pragma once

#include <boost/asio.hpp>
#include <boost/asio/ssl.hpp>
#include <memory>
#include <string>
#include <vector>

namespace baton::actors {

namespace asio = boost::asio;

struct Tunnel : std::enable_shared_from_this<Tunnel> {
  using Near = asio::local::stream_protocol::socket;

  // Takes ownership of the session.
  Tunnel(asio::io_context& io, SSL* session)
      : home(io.get_executor()), near(io), far(io, session), deadline(io) {}

  // Safe from any thread.
  void close() {
    asio::dispatch(home, [self = shared_from_this()] {
      boost::system::error_code ignored;
      std::ignore = self->near.close(ignored);
      std::ignore = self->far.next_layer().close(ignored);
    });
  }

  // Runs `work` on the sockets' thread. The tunnel closes when `work` ends, for whatever reason.
  void run(asio::awaitable<void> work) {
    asio::co_spawn(home, std::move(work),
                   [self = shared_from_this()](const std::exception_ptr&) { self->close(); });
  }

  asio::io_context::executor_type home;  // Only this executor's thread uses the two sockets.
  Near near;
  asio::ssl::stream<asio::ip::tcp::socket> far;

  // Only the thread that made the tunnel uses the members below.
  asio::steady_timer deadline;
  std::string peer_address;       // The other node's "host:port".
  std::string peer_certificates;  // Empty until the handshake is over.
  std::string secret;             // Only the two ends of the TLS session know it.
  bool was_dialled_here = false;
  int seconds_in_doubt = 0;  // For how long the peer's certificates have not been trusted.
};

// Ends only by an error.
template <class From, class To>
asio::awaitable<void> copy_bytes(From& from, To& to) {
  std::vector<char> bytes(16 << 10);  // One record of TLS.
  while (true) {
    const std::size_t size = co_await from.async_read_some(asio::buffer(bytes), asio::use_awaitable);
    co_await asio::async_write(to, asio::buffer(bytes, size), asio::use_awaitable);
  }
}

}  // namespace baton::actors
