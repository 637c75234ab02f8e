// What a gateway does with its record of a request (msg::OpenRequest).
#pragma once

#include <optional>
#include <string>

#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// Begins a new round, and returns the Submit for a new room.
msg::Submit next_submission(msg::OpenRequest& open, Time now);
// Begins a new round in the same room.
msg::Recalled recall(msg::OpenRequest& open);

void note_progress(msg::OpenRequest& open, const msg::Progress& progress, Time now);
// Each position is taken once, and only from the current round.
bool is_next(const msg::OpenRequest& open, const msg::Token& token);
// Adds the next token to the answer. Its hits are cleared unless they are the request's first.
void take(msg::OpenRequest& open, msg::Token& token, Time now);

// For a sampled request or a recheck that has its answer. Nothing if it is unknown who computed that.
std::optional<msg::Answered> answer_of(msg::OpenRequest open);
// The line that the log gets when a request ends. docs/operations.md describes its fields.
std::string ending_line(const msg::OpenRequest& open, const msg::Ending& ending, Time now);

}  // namespace baton::actors
