// A simulated gateway as its clients find it: the production HTTP edge, without the sockets and the text.
#pragma once

#include <memory>

#include "actors/front/gateway/http_edge.hpp"
#include "actors/sim/tokenizer.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

struct Front {
  Front(World& world, Process& its_process, const PageHasher& hasher, Duration lag, double recheck_share)
      : process(its_process),
        outbox(world.outbox(http_edge(process.id).address)),
        edge(world.outbox(outbox->self()), hasher, recheck_share, "the gateway's secret"),
        tokenizer(world.clock(), process, edge) {
    world.attach(http_edge(process.id), *this);
    edge.keep_pace_with(
        [this, &world, lag](Action task) { world.clock().after(lag, process, std::move(task)); });
  }

  template <AcceptedBy<HttpEdgeInbox> News>
  void on(const News& news) {
    edge.on(news);
  }

  // There are no responses to flush.
  void on(const msg::Drain&) { outbox->send(node(process.id), msg::Drained()); }

  Process& process;
  std::unique_ptr<Outbox> outbox;
  HttpEdge edge;
  Tokenizer tokenizer;
};

}  // namespace baton::sim
