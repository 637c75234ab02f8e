// What a survey says of each tenant, over all gateways.
#pragma once

#include <map>
#include <string>

#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {

struct TenantView {
  msg::Tenant configured;
  msg::TenantUsage usage;           // Without its history.
  msg::TenantUsage::Counts lately;  // In the last ten seconds.
  msg::QueueVitals::Share share;
  int running = 0;
  int queued = 0;
  double oldest_queued_seconds = 0;
};

// Has the tenants of the config, and any other that a gateway has counted. `gateways` is the sum of the
// survey's gateways.
std::map<std::string, TenantView> tenants_in(const msg::Survey& survey, const Surveyed& gateways);

}  // namespace baton::monitor
