// The admin port. The node serves it, so it answers whatever the front and the ranks do. It is read-only.
#pragma once

#include <memory>

#include "actors/front/gateway/http/event_loop.hpp"
#include "actors/observe/monitor/pages.hpp"

namespace baton::monitor {

class AdminServer {
 public:
  // Takes ownership of a socket that listens.
  AdminServer(int socket, Pages& pages);

 private:
  std::shared_ptr<http::Exchange> handle(const http::Request& request, http::Channel& channel);

  Pages& pages_;
  const http::Limits limits_{.body_bytes = 1024, .buffered_body_bytes = 1 << 20, .connections = 64};
  http::ByteBudget body_budget_{1 << 20};
  http::EventLoop loop_;
};

}  // namespace baton::monitor
