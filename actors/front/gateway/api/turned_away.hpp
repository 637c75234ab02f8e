// Counts and logs a request that ends before it is submitted to the cluster.
#pragma once

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <string>
#include <utility>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {

// The gateway's core logs the refusals for overload, since it leaves most of them out in a flood.
inline void turn_away(Cluster& cluster, TurnedAway request, const std::string& name,
                      const std::string& client_id, std::string_view details) {
  const std::string client = client_id.empty() ? "" : fmt::format(" client_id={:?}", client_id);
  const std::string tenant = request.tenant.empty() ? "" : " tenant=" + request.tenant;
  std::string line =
      fmt::format("request {} ended: cause={}{} {}{}", name, request.cause, tenant, details, client);
  if (request.cause == "overloaded") {
    request.log_line = std::move(line);
  } else {
    spdlog::info("{}", line);
  }
  cluster.count_turned_away(std::move(request));
}

inline void turn_away(Cluster& cluster, TurnedAway request, const std::string& name,
                      const std::string& client_id, const ApiError& error) {
  std::string details = fmt::format("status={} ", error.status());
  if (error.status() == 429 || error.status() >= 500) {
    request.cause = error.code() == "timed_out" ? "deadline" : error.code();
    request.reason = error.what();
    request.shortage = error.shortage();
    details += fmt::format("reason={:?}", request.reason);
  } else {  // The error's message may repeat the client's text, so it is neither logged nor traced.
    request.cause = "invalid";
    details += fmt::format("code={} param={:?}", error.code(), error.param());
  }
  turn_away(cluster, std::move(request), name, client_id, details);
}

}  // namespace baton::http
