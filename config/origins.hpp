// Reads server.cors_origins.
#pragma once

#include <string>
#include <vector>

#include "config/value.hpp"

namespace baton::config {

// Each is "*", or is spelled as a browser spells it in its Origin header: in lower case, with no last slash,
// and without its scheme's default port.
std::vector<std::string> origins_of(const Value& value);

}  // namespace baton::config
