#include "actors/front/admission/rechecks.hpp"

#include <algorithm>

#include "actors/protocol/ending.hpp"
#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

bool may_recheck(const msg::GroupShape& group, const msg::Enqueue& request) {
  const msg::Recheck& recheck = request.recheck();
  return group.numerics_id() == recheck.numerics_id() && has_all(group, request.needs()) &&
         (recheck.on().empty() || recheck.on() == group.name()) &&
         std::ranges::count(recheck.avoid(), group.name()) == 0 &&
         pages_at_end(group, request.prompt_tokens(), request.max_new_tokens()) <= group.pages();
}

}  // namespace

std::variant<Option, msg::Ending> place_recheck(const msg::Enqueue& request, std::span<const Capacity> groups,
                                                bool is_calm) {
  // A group without same bits differs from itself, and so does any answer that has used its pages.
  if (std::ranges::any_of(groups, [](const Capacity& group) { return group.group->is_batch_variant(); }))
    return make_ending(msg::CAUSE_UNAVAILABLE);
  bool exists = false;
  const Capacity* idlest = nullptr;
  for (const Capacity& group : groups) {
    if (!may_recheck(group.shape(), request)) continue;
    exists = true;
    if (group.sequences.empty() && (idlest == nullptr || group.last_promise < idlest->last_promise))
      idlest = &group;
  }
  if (idlest != nullptr && is_calm) return Option{idlest, need_of(request, {})};
  return make_ending(exists ? msg::CAUSE_DEFERRED : msg::CAUSE_UNAVAILABLE);
}

}  // namespace baton::actors
