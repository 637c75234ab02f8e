// A Connection serves one client's socket: it reads requests, writes responses, and notices when the client
// hangs up.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "actors/front/gateway/http/client_socket.hpp"
#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/http/request_reader.hpp"

namespace baton::http {

// Lives on the I/O thread.
class Connection final : public Channel, public ClientSocket::Holder {
 public:
  // What all connections share.
  struct Owner {
    const Limits& limits;
    std::shared_ptr<MemoryBudget> budget;
    Handlers handlers;
    std::function<void(Connection&)> on_close;
    std::unique_ptr<Cors> cors;  // These two may be null, as in PortSettings.
    std::unique_ptr<TlsServer> tls;
  };

  Connection(Socket socket, const Owner& owner);

  void serve();
  // Call this instead of serve() to refuse the connection. The refusal waits briefly for the request's
  // header, since a web page can read only a response that names the page's origin.
  void turn_away(const ApiError& error);
  // Called several times a second, to enforce the time limits.
  void tick(std::chrono::steady_clock::time_point now);
  void close();
  bool responding() const { return phase_ == Phase::responding; }
  // For how long a request has been arriving, if one is.
  std::optional<Microseconds> reading_for(std::chrono::steady_clock::time_point now) const;

  void send(const ResponseHead& head, std::string_view body) override;
  void begin(const ResponseHead& head) override;
  void send_part(std::string_view part, bool last) override;
  bool drained() const override { return sending_.empty(); }
  bool client_left() override { return socket_.has_hung_up(); }
  ErrorShape error_shape() const override;

 private:
  enum class Phase : std::uint8_t { idle, header, body, responding, lingering, closed };

  void enter(Phase phase, std::chrono::milliseconds time_allowed);
  void on_received(std::string_view bytes) override;
  void on_discarded() override;
  void on_lost() override { close(); }
  void read_request();
  void screen();
  void dispatch();
  void answer_preflight();
  void refuse(const ApiError& error);
  void begin_response(const Framing& framing);

  void queue_head(const ResponseHead& head, std::string_view length_header);
  void flush();
  void transmit();
  void on_transmitted(std::size_t bytes) override;
  void end_response();
  void count_buffers();
  bool is_preflight() const { return owner_.cors && reader_.browser_head().is_preflight; }
  bool hoards_memory(std::chrono::steady_clock::time_point now) const;

  ClientSocket socket_;
  const Owner& owner_;
  Phase phase_ = Phase::idle;
  std::chrono::steady_clock::time_point deadline_;
  std::chrono::steady_clock::time_point began_at_;  // Of the request, the complete response, or lingering.
  std::chrono::seconds linger_;
  MemoryLease buffers_;

  std::unique_ptr<ApiError> refusal_;  // Of a connection that is turned away.
  RequestReader reader_;
  std::shared_ptr<const void> seat_;  // As in Screened.

  Framing framing_;
  std::string client_id_;  // Goes back in the response.
  std::string cors_headers_;
  std::string target_;
  std::shared_ptr<Exchange> exchange_;
  bool response_complete_ = false;
  std::string sending_;  // A write from this buffer is in progress, so it must not move.
  std::size_t sent_ = 0;
  std::string queued_;
};

}  // namespace baton::http
