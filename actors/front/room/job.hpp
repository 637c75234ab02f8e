// The job that a room gives a leader for its current attempt.
#pragma once

#include "messages/state.pb.h"

namespace baton::actors {

// After this many new tokens, a request's earlier failures are forgotten. One token would prove nothing: each
// attempt's prefill yields a token even if the request then kills its decode group.
inline constexpr int tokens_that_clear = 16;

inline int tokens_left(const msg::RoomState& room) {
  return room.request().max_new_tokens() - room.emitted().count();
}

// `computed_by` lists the groups that compute the KV in the job's pages.
msg::Job job_of(const msg::RoomState& room, int cached_tokens,
                std::initializer_list<const msg::Group*> computed_by);

}  // namespace baton::actors
