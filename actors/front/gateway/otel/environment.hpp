// Reads OpenTelemetry's standard environment variables.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace baton::otel {

using Pairs = std::map<std::string, std::string>;

struct Environment {
  Pairs resource;  // The attributes that describe this server.
  Pairs headers;   // For the collector. They may hold secrets.
};

// Reads a list such as "team=search,site=Z%C3%BCrich". Throws std::runtime_error, whose message names the
// variable and quotes nothing of the list.
Pairs parse_pairs(std::string_view variable, std::string_view list);

// Throws as parse_pairs() does.
Environment read_environment();

}  // namespace baton::otel
