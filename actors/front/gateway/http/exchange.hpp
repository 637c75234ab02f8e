// The interface between connections and the API's routes: a request, and the channel that carries its
// response.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/api_error.hpp"
#include "actors/front/gateway/http/memory_budget.hpp"

namespace baton::http {

struct RequestHead {
  std::string method;
  std::string target;     // As sent: percent-encoded, and with its query.
  std::string client_id;  // The client's X-Request-ID, made printable.
  std::string authorization;
  std::size_t content_length = 0;  // 0 if the header does not say.
  std::string last_event_id;
  std::string api_key;                    // From x-api-key.
  bool is_from_anthropic_client = false;  // It has anthropic-version.
  std::string traceparent;  // Each of these two has all the headers of its name, joined by commas.
  std::string tracestate;
  std::chrono::steady_clock::time_point began_at;  // When its first byte was read.
};

// Requests with bodies up to this size are never delayed or refused because of larger ones.
inline constexpr std::size_t small_body_bytes = 64 << 10;

inline Use use_for_body(std::size_t bytes) {
  return bytes <= small_body_bytes ? Use::small : Use::large_request;
}

// Who has sent a request, by its key.
struct Caller {
  Tenant tenant;
  bool is_admin = false;
  std::shared_ptr<MemoryBudget> budget;  // The tenant's. Null if the config has no [[tenant]].
};

// What a request gets for passing Handlers::screen.
struct Screened {
  Caller caller;
  std::shared_ptr<const void> seat;  // Its connection holds this, and so counts as one of the tenant's.
};

struct Request : RequestHead {
  std::string body;
  MemoryLease lease;  // For the head and the body.
  Caller caller;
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
  // Of the API that the request is for.
  virtual ErrorShape error_shape() const = 0;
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

// What the event loop calls, on its thread. All but `handle` may be empty.
struct Handlers {
  // Returns null if it has responded already.
  std::function<std::shared_ptr<Exchange>(Request, Channel&)> handle;
  // Sees a request before its body is read, and throws ApiError to refuse it.
  std::function<Screened(const RequestHead&)> screen;
  // For each request or connection that is refused before `handle` has seen it.
  std::function<void(const RequestHead&, const ApiError&)> on_refusal;
  // For every response. The target is cut short, and is empty if it was not read.
  std::function<void(std::string_view target, int status)> on_response;
  // Several times a second, with the requests that are being read.
  std::function<void(StageLoad reading)> on_tick;
};

inline void send_page(Channel& channel, const Page& page) {
  channel.send({page.status, page.content_type, page.further_headers}, page.body);
}

inline void send_error(Channel& channel, const ApiError& error, std::string_view further_headers = {}) {
  Page page = error.page(channel.error_shape());
  page.further_headers += further_headers;
  send_page(channel, page);
}

}  // namespace baton::http
