// Starts a process's first actors, from the msg::Launch that the node has filled in. Every process of a node
// does this.
#pragma once

#include "actors/observe/actor_registry.hpp"
#include "actors/observe/trace/layout.hpp"
#include "actors/runtime/runtime.hpp"
#include "messages/launch.pb.h"

namespace baton::cli {

inline void spawn_first_actors(actors::Runtime& runtime, const config::Config& config,
                               const msg::Launch& launch, const msg::Process& self) {
  const actors::Blueprint blueprint{.config = config,
                                    .groups = {launch.groups().begin(), launch.groups().end()},
                                    .tiers = launch.tiers(),
                                    .layout = trace::to_layout(launch.layout()),
                                    .banner = launch.banner(),
                                    .card = launch.card(),
                                    .node_pid = launch.node_pid()};
  for (auto& [path, actor] : actors::first_actors(blueprint, self)) runtime.spawn(path, std::move(actor));
}

}  // namespace baton::cli
