// Sizes the host and storage tiers, and makes the secret that keys their pages.
#pragma once

#include <string>

#include "actors/cli/plan.hpp"
#include "actors/cli/plan_errors.hpp"
#include "messages/launch.pb.h"

namespace baton::cli {

msg::TierShape plan_tiers(const config::Config& config, const model::CacheLayout& layout, PlanErrors& errors);

// With storage it covers all that decides a page's bytes: the weights, the model's config, the KV's type and
// layout, and the devices' numerics. Empty if nothing is cached.
std::string page_secret(const config::Config& config, const msg::Launch& launch, int weights);

}  // namespace baton::cli
