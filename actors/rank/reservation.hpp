// How many pages a sequence takes. The admission queue promises by the rule that a leader reserves by.
#pragma once

#include <algorithm>

#include "messages/supervision.pb.h"

namespace baton::actors {

// Room for this much output is set aside at the start, and the rest page by page. Most answers end well short
// of their limit, so reserving it all would idle the pool; reserving none would preempt all the time.
inline constexpr int reserved_output_tokens = 256;

inline int pages_for(const msg::GroupShape& group, int positions) {
  return (positions + group.page_tokens() - 1) / group.page_tokens();
}

// The last token is drawn but never fed back, so it takes no position.
inline int pages_at_end(const msg::GroupShape& group, int prompt_tokens, int max_new_tokens) {
  return pages_for(group, prompt_tokens + max_new_tokens - 1);
}

inline int pages_at_start(const msg::GroupShape& group, int prompt_tokens, int max_new_tokens) {
  return pages_at_end(group, prompt_tokens, std::min(max_new_tokens, reserved_output_tokens));
}

}  // namespace baton::actors
