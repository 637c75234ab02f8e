// One client's socket, as a stream of bytes each way. It hides whether they go through TLS.
#pragma once

#include <array>
#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/memory_budget.hpp"
#include "actors/front/gateway/http/tls_server.hpp"

namespace baton::http {

using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// Lives on the I/O thread.
class ClientSocket {
 public:
  // Has the ClientSocket as a member. Pending reads and writes keep it alive.
  class Holder : public std::enable_shared_from_this<Holder> {
   public:
    virtual ~Holder() = default;
    virtual void on_received(std::string_view bytes) = 0;
    // After end_output(), for input that was thrown away.
    virtual void on_discarded() = 0;
    virtual void on_transmitted(std::size_t bytes) = 0;
    // The client has left, or the socket has failed or was closed. It may be called more than once.
    virtual void on_lost() = 0;
  };

  // `tls` is null on a port that speaks plain HTTP.
  ClientSocket(Socket socket, Holder& holder, TlsServer* tls, const std::shared_ptr<MemoryBudget>& budget);

  // Call this once. From then on a read is pending, so a hang-up is seen at once.
  void receive();
  // Sends a start of `bytes`, which must stay as they are until on_transmitted(). Not during a handshake.
  void transmit(std::string_view bytes);
  // Tells the client that no more will come, and throws away what the client sends from now on.
  void end_output();
  void close();

  // Asks the kernel, which may know of a hang-up that has not been reported yet.
  bool has_hung_up();
  bool awaits_handshake() const { return mode_ == Mode::undecided || mode_ == Mode::handshake; }
  // The port speaks TLS, and the client does not. Its bytes pass as they are, so that it can be told.
  bool lacks_tls() const { return tls_ != nullptr && mode_ == Mode::plain; }

 private:
  enum class Mode : std::uint8_t { plain, undecided, handshake, encrypted, discarding };

  void receive_more();
  void on_read(std::string_view bytes);
  void step_handshake(std::string_view bytes);
  void end_handshake();
  void on_decrypted(const TlsSession::Decrypted& result);
  void send_records();
  void on_records_sent(std::size_t bytes);
  void count_tls_memory();

  Socket socket_;
  Holder& holder_;
  TlsServer* tls_;
  Mode mode_;
  std::array<char, 4 << 10> received_{};

  std::shared_ptr<TlsSession> session_;
  MemoryLease tls_memory_;
  std::size_t session_bytes_ = 0;  // A copy, since a worker may have the session.
  std::string sending_;            // Records. A write from this buffer is in progress, so it must not move.
  std::size_t sent_ = 0;
  std::string queued_;
  std::size_t encrypted_bytes_ = 0;  // How many of the holder's bytes the two buffers hold.
};

}  // namespace baton::http
