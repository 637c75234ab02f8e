// SGLang's /server_info and /v1/loads pages. To SGLang's clients, the whole cluster looks like one server
// with one scheduler.
#pragma once

#include <string>
#include <vector>

#include "actors/front/gateway/http/settings.hpp"
#include "config/config.hpp"
#include "messages/console.pb.h"
#include "messages/supervision.pb.h"

namespace baton::monitor {

// The facts that do not change while the cluster runs.
struct Deployment {
  std::string version;
  config::Config config;
  std::vector<msg::GroupShape> groups;  // The groups on this gateway's node.
  http::ServedModel served;
  int page_tokens = 0;
};

std::string report_server_info(const msg::Survey& survey, const Deployment& deployment);
std::string report_loads(const msg::Survey& survey, const Deployment& deployment);
std::string report_loads_as_metrics(const msg::Survey& survey, const Deployment& deployment);

}  // namespace baton::monitor
