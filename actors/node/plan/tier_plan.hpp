// Sizes the host and storage tiers, and makes the cache secret that page keys are hashed with.
#pragma once

#include <string>

#include "actors/node/plan/plan.hpp"
#include "actors/node/plan/plan_errors.hpp"
#include "messages/launch.pb.h"

namespace baton::cli {

msg::TierShape plan_tiers(const config::Config& config, const model::CacheLayout& layout, PlanErrors& errors);

// Sets two things in `launch`: the cache secret (unless the node is a worker or nothing is cached), and the
// name of that secret's folder in storage. With storage, the secret covers all that decides a page's bytes:
// the weights, the model's config, the KV's type and layout, and the devices' numerics. Throws
// config::ConfigError if the storage folder is not private.
// Several gateways must hash alike, so they derive that secret from `shared_secret`, which is otherwise
// empty.
void add_cache_secret(const config::Config& config, int weights, const std::string& shared_secret,
                      msg::Launch& launch);

}  // namespace baton::cli
