// The interface between connections and the API's routes: a request, and the channel that carries its
// response.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/api_error.hpp"
#include "actors/front/gateway/http/byte_budget.hpp"

namespace baton::http {

struct RequestHead {
  std::string method;
  std::string target;     // As sent: percent-encoded, and with its query.
  std::string client_id;  // The client's X-Request-ID, made printable.
  std::string authorization;
};

struct Request : RequestHead {
  std::string body;
  ByteLease lease;  // Counts the body against the ByteBudget.
};

struct ResponseHead {
  int status = 200;
  std::string_view content_type = "application/json";
  std::string further_headers;  // Each line ends in CRLF.
};

// Carries one response, on the I/O thread. A channel must not be used once the response is complete or the
// client has hung up. No call blocks, and none calls back into the Exchange.
class Channel {
 public:
  virtual ~Channel() = default;

  // Sends a complete response.
  virtual void send(const ResponseHead& head, std::string_view body) = 0;
  // Begins a response of unknown length. Its head goes out with the first part.
  virtual void begin(const ResponseHead& head) = 0;
  virtual void send_part(std::string_view part, bool last) = 0;

  // Whether the socket has taken everything so far.
  virtual bool drained() const = 0;
  // Asks the kernel, which may know of a hang-up that has not been reported yet.
  virtual bool client_left() = 0;
};

// A response that is produced over time. The connection keeps the Exchange alive until the response is
// complete.
class Exchange {
 public:
  virtual ~Exchange() = default;
  virtual void on_drained() = 0;
  virtual void on_hang_up() = 0;
  // Several times a second.
  virtual void on_tick() {}
};

// Returns null if it has responded already.
using Handler = std::function<std::shared_ptr<Exchange>(Request, Channel&)>;

// Sees a request before its body is read, and throws ApiError to refuse it.
using Screen = std::function<void(const RequestHead&)>;

inline void send_page(Channel& channel, const Page& page) {
  channel.send({page.status, page.content_type, page.further_headers}, page.body);
}

inline void send_error(Channel& channel, const ApiError& error, std::string_view further_headers = {}) {
  Page page = error.page();
  page.further_headers += further_headers;
  send_page(channel, page);
}

}  // namespace baton::http
