#include "actors/gateway/http/server.hpp"

#include <utility>

#include "actors/gateway/http/event_loop.hpp"
#include "actors/gateway/http/loaded_model.hpp"
#include "actors/gateway/http/routes.hpp"

namespace baton::http {

class Server::Implementation {
 public:
  Implementation(int listening_socket, ServedModel model, Cluster& cluster, const Limits& limits,
                 PageSource metrics)
      : limits_(limits),
        body_budget_(static_cast<std::ptrdiff_t>(limits.buffered_body_bytes)),
        loop_(std::make_unique<EventLoop>(listening_socket, limits_, body_budget_)),
        model_(std::move(model)),
        routes_({.model = model_, .limits = limits_, .cluster = cluster, .post = loop_->poster()},
                std::move(metrics)) {
    loop_->start(
        [this](Request request, Channel& channel) { return routes_.handle(std::move(request), channel); });
  }

  // The loop uses the routes, so it stops first.
  ~Implementation() { loop_.reset(); }

  void finish(std::chrono::milliseconds limit) { loop_->await_responses(limit); }

 private:
  const Limits limits_;
  ByteBudget body_budget_;
  std::unique_ptr<EventLoop> loop_;
  const LoadedModel model_;
  Routes routes_;
};

Server::Server(int listening_socket, ServedModel model, Cluster& cluster, const Limits& limits,
               PageSource metrics)
    : implementation_(std::make_unique<Implementation>(listening_socket, std::move(model), cluster, limits,
                                                       std::move(metrics))) {}

Server::~Server() = default;

void Server::finish(std::chrono::milliseconds limit) {
  implementation_->finish(limit);
}

}  // namespace baton::http
