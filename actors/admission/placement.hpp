// Picks the groups for a request, if some have room for it now.
#pragma once

#include <span>
#include <variant>

#include "actors/admission/ledger.hpp"

namespace baton::actors {

struct Need {
  int prompt_tokens = 0;
  int max_new_tokens = 0;
  bool runs_to_limit = false;
};

inline Need need_of(const msg::Enqueue& request) {
  return {request.prompt_tokens(), request.max_new_tokens(), request.runs_to_limit()};
}

// A prompt does not queue behind one that is this many times as long: the two share each step.
inline constexpr int much_longer = 4;

struct Placement {
  const Capacity* prefill = nullptr;
  const Capacity* decode = nullptr;  // Null when the first group serves the whole request.
};

// Each is a nearer miss than the one before.
enum class Obstacle {
  no_group,  // None that is up could ever hold it.
  no_room,   // Pages or sequence slots.
  busy,      // There is room, but prefill has enough to do.
};

// `largest_prefill_pool` is in tokens. A prompt that is longer, as a resumed request's can be, is prefilled
// where it decodes.
std::variant<Placement, Obstacle> place(std::span<const Capacity> groups, Need need,
                                        int largest_prefill_pool);

}  // namespace baton::actors
