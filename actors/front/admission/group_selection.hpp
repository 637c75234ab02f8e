// Group selection: picks the prefill and decode groups for a request, if some have capacity for it now. It
// weighs how much of the prompt each group has cached against its load.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <variant>

#include "actors/front/admission/group_registry.hpp"
#include "actors/protocol/capabilities.hpp"

namespace baton::actors {

// How much of a prompt the prefix cache covers.
struct Reuse {
  int device_tokens = 0;  // On the group's devices now.
  int cached_tokens = 0;  // On its devices, in the host tier, or being computed for another request.
  int shared_pages = 0;   // Pages that other requests in the group already hold.
};

struct Need {
  int prompt_tokens = 0;
  int max_new_tokens = 0;
  bool runs_to_limit = false;
  Reuse reuse;
  bool is_extra = false;      // As in msg::Submit.
  bool is_due = false;        // As in msg::Admitted.
  bool may_displace = false;  // See displacement.hpp.

  int prefill_tokens() const { return prompt_tokens - reuse.cached_tokens; }
};

inline Need need_of(const msg::Enqueue& request, Reuse reuse) {
  return {request.prompt_tokens(), request.max_new_tokens(), request.runs_to_limit(), reuse,
          request.is_extra()};
}

// A prompt does not queue behind one that is this many times as long: the two share each step.
inline constexpr int much_longer = 4;

// The longest prompt that this one has to wait for on this group. `longest_pass` is as in Constraints.
int longest_prompt_ahead(const Capacity& group, const Need& need, double longest_pass);

// A group, and what the request would need of it.
struct Option {
  const Capacity* group = nullptr;
  Need need;

  // How many of the group's free pages the request would take.
  int pages() const;
  double prefill_seconds() const { return group->seconds_for(need.prefill_tokens(), need.prompt_tokens); }
};

struct Selection {
  Option prefill;
  std::optional<Option> decode;  // Unset when the first group serves the whole request.
};

// Why a request cannot be admitted now. Each is nearer to admission than the one before.
enum class Obstacle {
  no_group,     // No group that is up could ever hold it.
  no_capacity,  // Too few free pages or sequence slots.
  busy,         // There is capacity, but prefill has enough to do.
  choosy,       // A group is free, but the one that has its prefix is worth waiting for.
};

struct Constraints {
  // In tokens. A prompt that is longer, as a resumed request's can be, is prefilled where it decodes.
  int largest_prefill_pool = 0;
  double seconds_to_spare = 0;  // How long the request may wait for a group that has its prefix.
  // In seconds. A prompt that takes longer does not share steps with a much longer one, but waits for it.
  double longest_pass = std::numeric_limits<double>::infinity();
  std::vector<std::pair<std::string, std::string>>
      cuts;  // KV does not get from the first node to the second.
};

// There is one option for each group that is up. Only groups with the capabilities that the request `needs`
// are taken, and two only if one can hand off to the other.
std::variant<Selection, Obstacle> select_groups(std::span<const Option> options,
                                                const Constraints& constraints, const Capabilities& needs);

// Whether the request would wait for other prompts even if it had a slot and pages.
bool waits_for_prefill(std::span<const Option> options, double longest_pass);

// What a request with these options has to wait for, if anything.
std::optional<msg::Bottleneck> bottleneck_of(std::span<const Option> options, double longest_pass);

}  // namespace baton::actors
