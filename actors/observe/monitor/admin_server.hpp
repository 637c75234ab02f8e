// The read-only HTTP server on the admin port. It runs in the node's process, so it answers even when the
// front or the ranks are down.
#pragma once

#include <memory>

#include "actors/front/gateway/http/event_loop.hpp"
#include "actors/observe/monitor/pages.hpp"

namespace baton::monitor {

class AdminServer {
 public:
  // Takes ownership of the listening socket.
  AdminServer(int socket, Pages& pages);

 private:
  std::shared_ptr<http::Exchange> handle(const http::Request& request, http::Channel& channel);

  Pages& pages_;
  const http::Limits limits_{.body_bytes = 1024, .memory_bytes = 64 << 20, .connections = 64};
  http::EventLoop loop_;
};

}  // namespace baton::monitor
