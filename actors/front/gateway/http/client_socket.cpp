#include "actors/front/gateway/http/client_socket.hpp"

#include <netinet/tcp.h>
#include <poll.h>

#include <utility>
#include <vector>

namespace baton::http {
namespace {

// Without this limit the kernel buffers megabytes for a client that reads nothing, and hides a slow client's
// progress.
constexpr int max_unsent_bytes = 64 << 10;
// A large response is encrypted piece by piece, so it is not held twice and takes turns with other clients.
constexpr std::size_t encrypted_piece_bytes = 64 << 10;
// A client could ask for alerts without end, and never read them.
constexpr std::size_t max_queued_record_bytes = 1 << 20;
// Every TLS connection starts with this byte, and no HTTP request does.
constexpr char handshake_record = 0x16;

}  // namespace

ClientSocket::ClientSocket(Socket socket, Holder& holder, TlsServer* tls,
                           const std::shared_ptr<MemoryBudget>& budget)
    : socket_(std::move(socket)),
      holder_(holder),
      tls_(tls),
      mode_(tls != nullptr ? Mode::undecided : Mode::plain),
      tls_memory_(budget) {
  // These calls fail only if the client has gone, which the first read reports.
  const int enabled = 1;
  setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof(enabled));
  setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &max_unsent_bytes,
             sizeof(max_unsent_bytes));
}

void ClientSocket::receive() {
  const auto on_done = [this, holder = holder_.shared_from_this()](const boost::system::error_code& error,
                                                                   std::size_t count) {
    if (error || !socket_.is_open()) return holder_.on_lost();
    if (mode_ == Mode::undecided && received_.front() != handshake_record) mode_ = Mode::plain;
    if (awaits_handshake()) return step_handshake({received_.data(), count});
    on_read({received_.data(), count});
    if (count == received_.size() && socket_.is_open()) receive_more();
    receive();
  };
  socket_.async_read_some(boost::asio::buffer(received_), on_done);
}

// Each connection's own buffer is small. A large body goes through one buffer that all connections share.
void ClientSocket::receive_more() {
  thread_local std::vector<char> shared(256 << 10);
  const int discards = mode_ == Mode::discarding ? MSG_TRUNC : 0;  // The kernel then copies nothing.
  const ssize_t count = recv(socket_.native_handle(), shared.data(), shared.size(), MSG_DONTWAIT | discards);
  if (count > 0) on_read({shared.data(), static_cast<std::size_t>(count)});
}

void ClientSocket::on_read(std::string_view bytes) {
  if (mode_ == Mode::discarding) return holder_.on_discarded();
  mode_ == Mode::plain ? holder_.on_received(bytes) : on_decrypted(session_->decrypt(bytes));
}

// No read is pending while a worker has the session.
void ClientSocket::step_handshake(std::string_view bytes) {
  if (mode_ == Mode::undecided) {
    // Without a handshake, there is no way to send a 429.
    if (!tls_memory_.try_resize(TlsSession::handshake_bytes, Use::small)) return holder_.on_lost();
    session_ = tls_->new_session();
    mode_ = Mode::handshake;
  }
  const auto on_done = [this, holder = holder_.weak_from_this()](const TlsSession::Decrypted& result) {
    const auto kept_alive = holder.lock();
    if (!kept_alive || !socket_.is_open()) return;
    if (session_->is_established()) end_handshake();
    on_decrypted(result);
    receive();
  };
  tls_->decrypt_on_worker(session_, std::string(bytes), on_done);
}

// The server has no reply to the last message of TLS 1.3's handshake, so the kernel would delay its ACK by 40
// ms, and a client without TCP_NODELAY would hold back its request for as long.
void ClientSocket::end_handshake() {
  mode_ = Mode::encrypted;
  const int enabled = 1;
  setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_QUICKACK, &enabled, sizeof(enabled));
}

void ClientSocket::on_decrypted(const TlsSession::Decrypted& result) {
  session_bytes_ = session_->held_bytes();
  queued_ += result.reply;
  send_records();  // Asio tries a write at once, so an alert goes out before the socket closes.
  const bool handshake_lacks_memory = awaits_handshake() && !tls_memory_.budget().has(0, Use::small);
  if (result.is_over || handshake_lacks_memory || queued_.size() > max_queued_record_bytes)
    return holder_.on_lost();
  if (!result.text.empty()) holder_.on_received(result.text);
}

void ClientSocket::transmit(std::string_view bytes) {
  if (mode_ != Mode::plain) {
    const std::string_view piece = bytes.substr(0, encrypted_piece_bytes);
    encrypted_bytes_ = piece.size();
    // The holder may not be called from here. It hears of the close from the read that is pending.
    return mode_ == Mode::encrypted && session_->encrypt(piece, queued_) ? send_records() : close();
  }
  const auto on_done = [this, holder = holder_.shared_from_this()](const boost::system::error_code& error,
                                                                   std::size_t count) {
    error || !socket_.is_open() ? holder_.on_lost() : holder_.on_transmitted(count);
  };
  socket_.async_write_some(boost::asio::buffer(bytes), on_done);
}

void ClientSocket::send_records() {
  count_tls_memory();
  if (!sending_.empty() || queued_.empty()) return;
  sending_.swap(queued_);
  on_records_sent(0);
}

void ClientSocket::on_records_sent(std::size_t bytes) {
  sent_ += bytes;
  if (sent_ < sending_.size()) {
    const auto on_done = [this, holder = holder_.shared_from_this()](const boost::system::error_code& error,
                                                                     std::size_t count) {
      error || !socket_.is_open() ? holder_.on_lost() : on_records_sent(count);
    };
    socket_.async_write_some(boost::asio::buffer(sending_) + sent_, on_done);
    return;
  }
  sent_ = 0;
  std::string().swap(sending_);
  send_records();
  if (!sending_.empty()) return;
  if (mode_ == Mode::discarding) shutdown(socket_.native_handle(), SHUT_WR);
  if (encrypted_bytes_ > 0) holder_.on_transmitted(std::exchange(encrypted_bytes_, 0));
}

// TLS's closing record lets a client tell a response that has ended from one that was cut.
void ClientSocket::end_output() {
  if (awaits_handshake()) return;
  if (mode_ == Mode::encrypted) session_->close(queued_);
  mode_ = Mode::discarding;
  session_.reset();
  session_bytes_ = 0;
  send_records();
  if (sending_.empty()) shutdown(socket_.native_handle(), SHUT_WR);
}

void ClientSocket::close() {
  boost::system::error_code ignored;
  socket_.close(ignored);
  mode_ = Mode::discarding;
  session_.reset();
}

bool ClientSocket::has_hung_up() {
  pollfd watch = {.fd = socket_.native_handle(), .events = POLLRDHUP};
  return poll(&watch, 1, 0) > 0;
}

void ClientSocket::count_tls_memory() {
  if (tls_ != nullptr) tls_memory_.resize(session_bytes_ + sending_.capacity() + queued_.capacity());
}

}  // namespace baton::http
