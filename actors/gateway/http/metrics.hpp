// The /metrics route, in Prometheus's text format.
#pragma once

#include "actors/gateway/http/cluster.hpp"
#include "actors/gateway/http/exchange.hpp"

namespace baton::http {

void send_metrics(const Cluster& cluster, Channel& channel);

}  // namespace baton::http
