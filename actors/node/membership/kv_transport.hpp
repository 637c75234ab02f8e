// The error for two nodes with different KV transports. All nodes must send KV the same way, so that no node
// ever falls back to unencrypted KV.
#pragma once

#include <fmt/core.h>

#include <string>

#include "messages/supervision.pb.h"

namespace baton::actors {

// Says why the node with this card cannot be in one cluster with `node`, which uses `transport`.
inline std::string describe_other_transport(const msg::NodeCard& card, const std::string& node,
                                            const std::string& transport) {
  if (transport.empty()) {
    return fmt::format(
        "node {} runs an earlier baton (fda1852 or before), which has no cluster.kv_transport and sends KV "
        "in clear; "
        "upgrade it, and restart all nodes together",
        node);
  }
  return fmt::format("cluster.kv_transport is {} on node {}, but {} on node {}", transport, node,
                     card.kv_transport(), card.name());
}

}  // namespace baton::actors
