// Chooses the groups that serve a model on a host, for a user who wrote no config.
#pragma once

#include <string>

#include "actors/node/plan/host.hpp"
#include "config/config.hpp"

namespace baton::cli {

// Returns [[group]] tables to go after `head`, which is the rest of the config. `asked` is that config with
// one group, which has the user's `device` and `tp`, if any. If nothing fits, it returns the groups that come
// nearest, and making their plan says why.
std::string default_groups(const std::string& head, const config::Config& asked, const Host& host);

}  // namespace baton::cli
