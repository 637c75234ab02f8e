// Whether a step may have drafts. The leader plans no step behind such a step, and a rank starts it only when
// idle.
#pragma once

#include <algorithm>

#include "messages/rank.pb.h"

namespace baton::actors {

inline bool allows_drafts(const msg::RunStep& step) {
  return std::ranges::any_of(step.rows(), [](const msg::Row& row) { return row.max_drafts() > 0; });
}

}  // namespace baton::actors
