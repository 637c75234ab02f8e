// Where a gateway's spans go, and what they all say of the server.
#pragma once

#include <chrono>
#include <string>

#include "actors/front/gateway/otel/environment.hpp"

namespace baton::otel {

struct ExportSettings {
  std::string endpoint;
  double sample_share = 1;
  std::string model;
  bool has_tls = false;  // On the API's port.
  Environment environment;
  std::size_t queue_bytes = 8 << 20;
  std::chrono::milliseconds timeout = std::chrono::seconds(10);  // For one post.
};

}  // namespace baton::otel
