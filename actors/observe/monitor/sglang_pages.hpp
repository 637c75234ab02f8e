// /server_info and /v1/loads. To SGLang's clients the whole cluster is one server with one scheduler.
#pragma once

#include <string>
#include <vector>

#include "actors/front/gateway/http/settings.hpp"
#include "config/config.hpp"
#include "messages/console.pb.h"
#include "messages/supervision.pb.h"

namespace baton::monitor {

// What does not change while the cluster runs.
struct Deployment {
  std::string version;
  config::Config config;
  std::vector<msg::GroupShape> groups;  // Those on the front's node.
  http::ServedModel served;
  int page_tokens = 0;
};

std::string report_server_info(const msg::Survey& survey, const Deployment& deployment);
std::string report_loads(const msg::Survey& survey, const Deployment& deployment);
std::string report_loads_as_metrics(const msg::Survey& survey, const Deployment& deployment);

}  // namespace baton::monitor
