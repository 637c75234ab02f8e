// The rules for server.otlp_endpoint.
#pragma once

#include <string>

#include "config/value.hpp"

namespace baton::config {

std::string otlp_endpoint_of(const Value& value);

}  // namespace baton::config
