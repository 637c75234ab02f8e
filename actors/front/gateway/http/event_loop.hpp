// The event loop is the HTTP server's I/O thread: it accepts connections, runs them, and enforces their time
// limits.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/http/settings.hpp"

namespace baton::http {

// Runs a task on the I/O thread, in order. Safe from any thread, and does nothing once the loop is gone.
using Post = std::function<void(std::function<void()>)>;

class EventLoop {
 public:
  // Takes ownership of the socket. The budget must outlive every request that the handler is given.
  EventLoop(int listening_socket, const Limits& limits, ByteBudget& body_budget);
  // Closes every connection. Each connection's Exchange sees that as a hang-up.
  ~EventLoop();

  Post poster() const;
  void start(Handler handler, Screen screen = {});
  // Returns when no response is in progress, or at the limit.
  void await_responses(std::chrono::milliseconds limit);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace baton::http
