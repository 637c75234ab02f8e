#include "actors/front/gateway/api/server.hpp"

#include <utility>

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/api/routes.hpp"
#include "actors/front/gateway/http/event_loop.hpp"

namespace baton::http {

class Server::Implementation {
 public:
  Implementation(int listening_socket, ServedModel model, Cluster& cluster, Settings settings,
                 Reports reports, std::shared_ptr<otel::Exporter> exporter)
      : settings_(std::move(settings)),
        budget_(std::make_shared<MemoryBudget>(settings_.limits.memory_bytes)),
        loop_(std::make_unique<EventLoop>(listening_socket, settings_.limits, budget_, settings_.port)),
        model_(std::move(model)),
        responses_(settings_.limits.store_bytes, cluster, loop_->poster()),
        workers_(settings_.limits, cluster),
        routes_({model_, settings_, cluster, loop_->poster(), budget_, workers_, known_prefixes_, responses_},
                std::move(reports), std::move(exporter)) {
    cluster.keep_pace_with(loop_->poster());
    loop_->start(routes_.handlers());
  }

  // The loop uses the routes, so it stops first.
  ~Implementation() { loop_.reset(); }

  void finish(std::chrono::milliseconds limit) { loop_->await_responses(limit); }

 private:
  const Settings settings_;
  std::shared_ptr<MemoryBudget> budget_;
  std::unique_ptr<EventLoop> loop_;
  const LoadedModel model_;
  KnownPrefixes known_prefixes_;
  StoredResponses responses_;
  Workers workers_;  // Their tasks use all of the above.
  Routes routes_;
};

Server::Server(int listening_socket, ServedModel model, Cluster& cluster, Settings settings, Reports reports,
               std::shared_ptr<otel::Exporter> exporter)
    : implementation_(std::make_unique<Implementation>(listening_socket, std::move(model), cluster,
                                                       std::move(settings), std::move(reports),
                                                       std::move(exporter))) {}

Server::~Server() = default;

void Server::finish(std::chrono::milliseconds limit) {
  implementation_->finish(limit);
}

}  // namespace baton::http
