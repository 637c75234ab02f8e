// The objects that the routes work with. All of them outlive every request.
#pragma once

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/http/event_loop.hpp"

namespace baton::http {

struct Services {
  const LoadedModel& model;
  const Settings& settings;
  Cluster& cluster;
  Post post;
};

}  // namespace baton::http
