// The objects that the routes work with. All of them outlive every request.
#pragma once

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/http/event_loop.hpp"
#include "actors/front/gateway/otel/request_spans.hpp"
#include "actors/front/gateway/store/stored_responses.hpp"
#include "actors/front/gateway/tokenize/known_prefixes.hpp"
#include "actors/front/gateway/tokenize/workers.hpp"

namespace baton::http {

struct Services {
  const LoadedModel& model;
  const Settings& settings;
  Cluster& cluster;
  Post post;
  std::shared_ptr<MemoryBudget> budget;
  Workers& workers;
  KnownPrefixes& known_prefixes;
  StoredResponses& responses;
  Tenant tenant;
  otel::RequestSpans spans;

  // The same, for the work of one caller's request.
  Services for_caller(const Caller& caller, otel::RequestSpans its_spans = {}) const {
    return {model,   settings,       cluster,   post,          caller.budget ? caller.budget : budget,
            workers, known_prefixes, responses, caller.tenant, std::move(its_spans)};
  }
};

}  // namespace baton::http
