// How many pages a sequence takes. The admission queue promises pages, and a leader reserves them, by these
// same functions.
#pragma once

#include <algorithm>

#include "messages/supervision.pb.h"

namespace baton::actors {

// Pages for this many output tokens are reserved at the start, and the rest one page at a time. Most answers
// end well short of their limit, so reserving for the whole limit would leave the pool idle. Reserving
// nothing would preempt all the time.
inline constexpr int reserved_output_tokens = 256;

inline int pages_for(const msg::GroupShape& group, int positions) {
  return (positions + group.page_tokens() - 1) / group.page_tokens();
}

// The most tokens that one sequence can have in this group's pool.
inline int pool_tokens(const msg::GroupShape& group) {
  return (group.pages() - group.state_pages()) * group.page_tokens();
}

// Includes the pages of the sequence's model state. The last token is sampled but never fed back, so it takes
// no position.
inline int pages_at_end(const msg::GroupShape& group, int prompt_tokens, int max_new_tokens) {
  return pages_for(group, prompt_tokens + max_new_tokens - 1) + group.state_pages();
}

inline int pages_at_start(const msg::GroupShape& group, int prompt_tokens, int max_new_tokens) {
  return pages_at_end(group, prompt_tokens, std::min(max_new_tokens, reserved_output_tokens));
}

// A request that exceeds these limits can never fit.
struct RequestLimits {
  int prompt_tokens = 0;
  int total_tokens = 0;  // The prompt and the output together.
};

// The prompt has to fit in some group that prefills, and the whole request in some group that decodes.
template <class Shapes>
RequestLimits request_limits(const Shapes& groups) {
  RequestLimits limits;
  for (const msg::GroupShape& group : groups) {
    const int tokens = pool_tokens(group);
    if (group.role() != msg::ROLE_DECODE) limits.prompt_tokens = std::max(limits.prompt_tokens, tokens);
    if (group.role() != msg::ROLE_PREFILL) limits.total_tokens = std::max(limits.total_tokens, tokens);
  }
  limits.prompt_tokens = std::min(limits.prompt_tokens, limits.total_tokens - 1);
  return limits;
}

}  // namespace baton::actors
