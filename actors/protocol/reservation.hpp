// How many pages a sequence takes. The admission queue promises by the rule that a leader reserves by.
#pragma once

#include <algorithm>
#include <span>

#include "messages/supervision.pb.h"

namespace baton::actors {

// Room for this much output is set aside at the start, and the rest page by page. Most answers end well short
// of their limit, so reserving it all would idle the pool; reserving none would preempt all the time.
inline constexpr int reserved_output_tokens = 256;

inline int pages_for(const msg::GroupShape& group, int positions) {
  return (positions + group.page_tokens() - 1) / group.page_tokens();
}

// The most that one sequence can have.
inline int pool_tokens(const msg::GroupShape& group) {
  return (group.pages() - group.state_pages()) * group.page_tokens();
}

// With those of its state. The last token is drawn but never fed back, so it takes no position.
inline int pages_at_end(const msg::GroupShape& group, int prompt_tokens, int max_new_tokens) {
  return pages_for(group, prompt_tokens + max_new_tokens - 1) + group.state_pages();
}

inline int pages_at_start(const msg::GroupShape& group, int prompt_tokens, int max_new_tokens) {
  return pages_at_end(group, prompt_tokens, std::min(max_new_tokens, reserved_output_tokens));
}

// Beyond these, a request can never fit.
struct RequestLimits {
  int prompt_tokens = 0;
  int total_tokens = 0;  // With its output.
};

// The prompt has to fit some group that prefills, and all of the request some group that decodes.
inline RequestLimits request_limits(std::span<const msg::GroupShape> groups) {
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
