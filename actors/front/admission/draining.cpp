#include "actors/front/admission/draining.hpp"

#include <algorithm>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

msg::GroupDown as_planned(const msg::Group& group) {
  msg::GroupDown down;
  *down.mutable_group() = group;
  down.set_reason("it was asked to");
  down.set_is_planned(true);
  return down;
}

bool uses(const msg::AdmissionState::Grant& grant, const msg::Group& group) {
  return std::ranges::count(grant.groups(), group.shape().name()) > 0;
}

// A recheck just ends.
bool fits(const msg::AdmissionState::Grant& grant, RequestLimits limits) {
  return grant.is_recheck() || (limits.prompt_tokens > 0 && grant.total_tokens() <= limits.total_tokens);
}

}  // namespace

// The admission queue tells the rooms, and not the router, so that GroupDown cannot overtake the Admitted
// that names the group.
void Draining::drop_group(Context& context, const msg::GroupDown& down) {
  const std::string& name = down.group().shape().name();
  for (const auto& [attempt, grant] : grants_) {
    if (registry_.is_up(name) && uses(grant, down.group()))
      context.send(room(context.process(), msg::request_of(attempt)), down);
  }
  registry_.note_down(down, context.now());
  caches_.forget(registry_.index_of(name));
}

void Draining::drain_nodes(Context& context, const msg::Settings& settings) const {
  for (const std::string& node : settings.drained_nodes()) {
    for (const msg::Group& group : registry_.groups_on(node)) move_requests_off(context, group);
  }
}

// All leaving groups stop together, since a request needs both its prefill and its decode group. If the other
// groups cannot serve, the leaving ones stop only when the cluster is idle.
void Draining::vacate_leaving_groups(Context& context) {
  const std::vector<msg::Group> leaving = registry_.leaving();
  const bool are_needed =
      std::ranges::any_of(leaving, [this](const msg::Group& group) { return is_needed(group); });
  for (const msg::Group& group : leaving) {
    const msg::GroupLeaving* reload = registry_.reload_of(group.shape().name());
    const bool stays = reload != nullptr ? is_needed_for(*reload, group) : are_needed;
    if (stays && !registry_.must_leave(group.shape().name(), context.now())) {
      move_requests_off(context, group);
      continue;
    }
    msg::GroupDown down = as_planned(group);
    down.set_is_replaced(reload != nullptr && reload->has_successor());
    drop_group(context, down);
    registry_.note_vacated(group.shape().name());
    context.send(node(context.process()), msg::about_group<msg::GroupVacated>(rank_0_of(group)));
  }
}

void Draining::move_requests_off(Context& context, const msg::Group& group) const {
  const RequestLimits elsewhere = request_limits(registry_.staying_shapes());
  for (const auto& [attempt, grant] : grants_) {
    if (uses(grant, group) && fits(grant, elsewhere))
      context.send(room(context.process(), msg::request_of(attempt)), as_planned(group));
  }
}

// A request that only the group's successor can hold waits for it. One that not even the successor could hold
// finishes first.
bool Draining::is_needed_for(const msg::GroupLeaving& reload, const msg::Group& group) const {
  GroupRegistry::Shapes later = registry_.staying_shapes();
  if (reload.has_successor()) later.emplace_back(reload.successor());
  const RequestLimits limits = request_limits(later);
  if (limits.prompt_tokens <= 0) return !reload.has_successor();
  return std::ranges::any_of(
      grants_, [&](const auto& entry) { return uses(entry.second, group) && !fits(entry.second, limits); });
}

bool Draining::is_needed(const msg::Group& group) const {
  const RequestLimits elsewhere = request_limits(registry_.staying_shapes());
  return std::ranges::any_of(grants_, [&](const auto& entry) {
    return (elsewhere.prompt_tokens <= 0 || uses(entry.second, group)) && !fits(entry.second, elsewhere);
  });
}

}  // namespace baton::actors
