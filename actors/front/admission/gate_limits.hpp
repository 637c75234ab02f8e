// What the gateway has to know of the groups before it submits a request: the longest request that fits, and
// their numerics ids. Both change as nodes come and go.
#pragma once

#include <fmt/format.h>

#include <set>
#include <string>

#include "actors/front/admission/group_registry.hpp"
#include "actors/protocol/reservation.hpp"
#include "messages/request.pb.h"

namespace baton::actors {

// A gate with nothing else set. A group that is down counts for the limits, so that its restart refuses
// nobody. It counts for the numerics only if the rest cannot serve without it.
inline msg::Gate gate_limits_of(const GroupRegistry& registry) {
  const GroupRegistry::Shapes known = registry.known_shapes();
  const RequestLimits limits = request_limits(known);
  if (limits.prompt_tokens <= 0) return {};
  const GroupRegistry::Shapes running = registry.running_shapes();
  std::set<std::string> numerics_ids;
  for (const msg::GroupShape& group : request_limits(running).prompt_tokens > 0 ? running : known) {
    numerics_ids.insert(group.numerics_id());
  }
  msg::Gate gate;
  gate.set_max_prompt_tokens(limits.prompt_tokens);
  gate.set_max_total_tokens(limits.total_tokens);
  const RequestLimits staying = request_limits(registry.staying_shapes());
  const bool has_nodes = !known.front().get().node().empty();
  gate.set_usual_total_tokens(has_nodes && staying.prompt_tokens > 0 ? staying.total_tokens
                                                                     : limits.total_tokens);
  gate.set_all_numerics_ids(fmt::to_string(fmt::join(numerics_ids, " ")));
  if (has_nodes || std::ranges::any_of(known, &msg::GroupShape::has_new_numerics))
    gate.set_numerics_ids(gate.all_numerics_ids());
  return gate;
}

}  // namespace baton::actors
