// Capabilities: the names of the features and formats that a group supports. Each group reports the
// capabilities of its own build, so that a cluster of two versions uses only what both support. A name never
// changes its meaning: a new format gets a new name.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "messages/supervision.pb.h"
#include "model/text/grammar/schema/grammar_format.hpp"

namespace baton::actors {

using Capabilities = google::protobuf::RepeatedPtrField<std::string>;

// Two groups can hand off KV if they share a capability that has this prefix, such as "kv/ucx-1".
inline constexpr std::string_view handoff_prefix = "kv/";

// The version of the bytes between two ranks: the transport's framing, the KvHeader and the KV's layout.
inline constexpr int handoff_version = 1;

// A group with this capability can follow a grammar that this build has compiled.
inline std::string grammar_capability() {
  return "grammar/" + std::to_string(model::grammar_format);
}

// A group with this capability ends a request's reasoning at its budget.
inline constexpr std::string_view reasoning_budget_capability = "reasoning-budget/1";

inline Capabilities own_capabilities(const std::string& kv_transport) {
  Capabilities own;
  own.Add(std::string(handoff_prefix) + kv_transport + "-" + std::to_string(handoff_version));
  own.Add(grammar_capability());
  own.Add(std::string(reasoning_budget_capability));
  return own;
}

inline bool has_capability(const msg::GroupShape& group, const std::string& name) {
  return std::ranges::count(group.capabilities(), name) > 0;
}

inline bool has_all(const msg::GroupShape& group, const Capabilities& needs) {
  return std::ranges::all_of(needs, [&](const std::string& name) { return has_capability(group, name); });
}

}  // namespace baton::actors
