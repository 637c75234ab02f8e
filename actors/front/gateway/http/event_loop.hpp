// The event loop is the HTTP server's I/O thread: it accepts connections, runs them, and enforces their time
// limits.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/http/settings.hpp"

namespace baton::http {

class EventLoop {
 public:
  // Takes ownership of the socket.
  EventLoop(int listening_socket, const Limits& limits, std::shared_ptr<MemoryBudget> budget,
            const PortSettings& port = {});
  // Closes every connection. Each connection's Exchange sees that as a hang-up.
  ~EventLoop();

  Post poster() const;
  void start(Handlers handlers);
  // Returns when no response is in progress, or at the limit.
  void await_responses(std::chrono::milliseconds limit);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace baton::http
