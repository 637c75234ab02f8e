// The TLS of one connection. It turns bytes into bytes and touches no socket, so any one thread may run it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/tls_context.hpp"

struct ssl_st;  // NOLINT(readability-identifier-naming): OpenSSL names it.

namespace baton::http {

class TlsSession {
 public:
  // What OpenSSL holds at the start of a handshake.
  static constexpr std::size_t handshake_bytes = 64 << 10;

  struct Decrypted {
    std::string text;
    std::string reply;     // Records for the client: the server's part of the handshake, or an alert.
    bool is_over = false;  // The client has closed the session, or has broken the protocol.
  };

  // The session keeps what it needs of the context.
  explicit TlsSession(const TlsContext& context);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  // Takes any piece of the client's bytes. During the handshake, a call may take milliseconds.
  Decrypted decrypt(std::string_view bytes);
  bool is_established() const { return is_established_; }
  // An estimate of the session's memory.
  std::size_t held_bytes() const;

  // Once the session is established, these two append records for the client.
  [[nodiscard]] bool encrypt(std::string_view text, std::string& records);
  void close(std::string& records);

 private:
  struct Callbacks;

  std::shared_ptr<ssl_st> ssl_;
  bool is_established_ = false;
  std::size_t received_bytes_ = 0;
  // What OpenSSL reads from and writes to, during one call.
  std::string_view input_;
  std::string* output_ = nullptr;
};

}  // namespace baton::http
