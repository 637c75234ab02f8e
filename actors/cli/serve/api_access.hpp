// What a node shares with its gateway through memory, so that it can change while the gateway serves.
#pragma once

#include "actors/cli/serve/api_certificate.hpp"
#include "actors/cli/serve/api_keys.hpp"
#include "actors/front/gateway/http/cors.hpp"

namespace baton::cli {

struct ApiAccess {
  // Throws config::ConfigError if a file is bad.
  explicit ApiAccess(const config::Config& config)
      : keys(config), certificate(config), origins(http::Cors::text_of(config.server.cors_origins)) {}

  ApiKeys keys;
  ApiCertificate certificate;
  http::SharedText origins;
};

}  // namespace baton::cli
