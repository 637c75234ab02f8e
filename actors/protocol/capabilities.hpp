// What a group can do, by name. Each group reports those of its own build, so that a cluster of two versions
// uses only what both have. A name never changes its meaning: a new format gets a new name.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "messages/supervision.pb.h"
#include "model/text/grammar/grammar_format.hpp"

namespace baton::actors {

using Capabilities = google::protobuf::RepeatedPtrField<std::string>;

// Two groups can hand off KV if they have one with this prefix in common.
inline constexpr std::string_view handoff_prefix = "kv/";

// Of the bytes between two ranks: the transport's framing, the KvHeader and the KV's layout.
inline constexpr int handoff_version = 1;

// It can follow a grammar that this build has compiled.
inline std::string grammar_capability() {
  return "grammar/" + std::to_string(model::grammar_format);
}

inline Capabilities own_capabilities(const std::string& kv_transport) {
  Capabilities own;
  own.Add(std::string(handoff_prefix) + kv_transport + "-" + std::to_string(handoff_version));
  own.Add(grammar_capability());
  return own;
}

inline bool has_capability(const msg::GroupShape& group, const std::string& name) {
  return std::ranges::count(group.capabilities(), name) > 0;
}

inline bool has_all(const msg::GroupShape& group, const Capabilities& needs) {
  return std::ranges::all_of(needs, [&](const std::string& name) { return has_capability(group, name); });
}

}  // namespace baton::actors
