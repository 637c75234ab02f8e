#include "actors/front/gateway/api/server.hpp"

#include <utility>

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/api/routes.hpp"
#include "actors/front/gateway/http/event_loop.hpp"

namespace baton::http {

class Server::Implementation {
 public:
  Implementation(int listening_socket, ServedModel model, Cluster& cluster, Settings settings,
                 Reports reports)
      : settings_(std::move(settings)),
        body_budget_(static_cast<std::ptrdiff_t>(settings_.limits.buffered_body_bytes)),
        loop_(std::make_unique<EventLoop>(listening_socket, settings_.limits, body_budget_)),
        model_(std::move(model)),
        routes_({.model = model_, .settings = settings_, .cluster = cluster, .post = loop_->poster()},
                std::move(reports)) {
    loop_->start(
        [this](Request request, Channel& channel) { return routes_.handle(std::move(request), channel); },
        [this](const RequestHead& head) { routes_.screen(head); });
  }

  // The loop uses the routes, so it stops first.
  ~Implementation() { loop_.reset(); }

  void finish(std::chrono::milliseconds limit) { loop_->await_responses(limit); }

 private:
  const Settings settings_;
  ByteBudget body_budget_;
  std::unique_ptr<EventLoop> loop_;
  const LoadedModel model_;
  Routes routes_;
};

Server::Server(int listening_socket, ServedModel model, Cluster& cluster, Settings settings, Reports reports)
    : implementation_(std::make_unique<Implementation>(listening_socket, std::move(model), cluster,
                                                       std::move(settings), std::move(reports))) {}

Server::~Server() = default;

void Server::finish(std::chrono::milliseconds limit) {
  implementation_->finish(limit);
}

}  // namespace baton::http
