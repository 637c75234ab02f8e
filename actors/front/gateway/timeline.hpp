// The timeline of a traced request. The gateway's core notes each change of stage, and hands the list to its
// edge with the request's ending. The edge, which has a wall clock, makes spans of it.
#pragma once

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// A slow reader's stream may be paused any number of times, so further changes are not noted.
inline constexpr int most_stage_changes = 64;

// These three are for the core, and do nothing unless the request is traced.
void note_stage(msg::OpenRequest& open, const msg::Progress& progress, Time now);
void note_lost_coordinator(msg::OpenRequest& open, Time now);
void hand_over_stages(msg::OpenRequest& open, msg::Ended& ended, Time now);

http::Timeline timeline_of(const msg::Ended& ended);

}  // namespace baton::actors
