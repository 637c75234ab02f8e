// The text of a plan: its table, and its error messages.
#pragma once

#include <string>
#include <string_view>

#include "actors/node/plan/plan.hpp"

namespace baton::cli {

// For `baton check`.
std::string describe(const Plan& plan, const Host& host);

// Why the context is shorter than max_position_embeddings.
std::string describe_context_limit(const model::Spec& spec);

std::string format_bytes(double bytes);

// The name of one of a group's keys, in the form that Config::where takes.
std::string key_of(const config::Group& group, std::string_view name);

// Throws config::ConfigError, which says where the key is in the config.
[[noreturn]] void refuse(const config::Config& config, const std::string& key, const std::string& problem);

}  // namespace baton::cli
