// The rules for the keys of [cluster] that say how to reach etcd. Each call throws ConfigError.
#pragma once

#include "config/config.hpp"
#include "config/value.hpp"

namespace baton::config {

// Each comes back as SCHEME://HOST:PORT.
std::vector<std::string> etcd_urls_of(const Value& value);

// Checks the keys against each other.
void check_etcd(const Config& config);

}  // namespace baton::config
