#include "actors/admission/placement.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "actors/rank/reservation.hpp"

namespace baton::actors {
namespace {

// The best group for one part of the work, or the nearest miss.
struct Choice {
  const Capacity* group = nullptr;
  Obstacle obstacle = Obstacle::no_group;
};

int prompt_tokens_ahead(const Capacity& group, int prompt_tokens) {
  const int shares_from = std::max(much_longer * prompt_tokens, group.shape().chunk_tokens());
  int ahead = 0;
  for (const msg::SequenceLoad* sequence : group.sequences) {
    if (sequence->prompt_left() <= shares_from) ahead += sequence->prompt_left();
  }
  return ahead;
}

// Lower is better: the prefill that it has yet to do, then its sequences.
std::tuple<int, std::size_t> load_of(const Capacity& group) {
  int prompt_tokens = group.load->prompt_tokens_in_flight();
  for (const msg::SequenceLoad* sequence : group.sequences) prompt_tokens += sequence->prompt_left();
  return {prompt_tokens, group.sequences.size()};
}

// A group gets just enough prefill to fill its next step. The rest waits in the queue, where it holds no
// pages and can still be reordered, refused or sent elsewhere.
std::optional<Obstacle> obstacle_at(const Capacity& group, Need need, bool prefills_there) {
  const msg::GroupShape& shape = group.shape();
  if (pages_at_end(shape, need.prompt_tokens, need.max_new_tokens) > shape.pages()) return Obstacle::no_group;
  const int pages = pages_at_start(shape, need.prompt_tokens, need.max_new_tokens);
  if (group.free_slots() <= 0 || group.free_pages < pages) return Obstacle::no_room;
  if (prefills_there && prompt_tokens_ahead(group, need.prompt_tokens) >= shape.chunk_tokens()) {
    return Obstacle::busy;
  }
  return std::nullopt;
}

Choice choose(std::span<const Capacity> groups, msg::Role role, Need need, bool prefills_there) {
  Choice best;
  for (const Capacity& group : groups) {
    if (group.shape().role() != role) continue;
    if (const auto obstacle = obstacle_at(group, need, prefills_there)) {
      best.obstacle = std::max(best.obstacle, *obstacle);
    } else if (best.group == nullptr || load_of(group) < load_of(*best.group)) {
      best.group = &group;
    }
  }
  return best;
}

using Outcome = std::variant<Placement, Obstacle>;

Outcome place_whole(std::span<const Capacity> groups, msg::Role role, Need need) {
  const Choice choice = choose(groups, role, need, true);
  if (choice.group == nullptr) return choice.obstacle;
  return Placement{.prefill = choice.group};
}

Outcome place_disaggregated(std::span<const Capacity> groups, Need need, int largest_prefill_pool) {
  if (need.prompt_tokens > largest_prefill_pool) return place_whole(groups, msg::ROLE_DECODE, need);
  if (need.max_new_tokens == 1) return place_whole(groups, msg::ROLE_PREFILL, need);
  const Choice prefill = choose(groups, msg::ROLE_PREFILL, {need.prompt_tokens, 1}, true);
  const Choice decode = choose(groups, msg::ROLE_DECODE, need, false);
  if (prefill.group != nullptr && decode.group != nullptr) return Placement{prefill.group, decode.group};
  if (prefill.group != nullptr) return decode.obstacle;
  if (decode.group != nullptr) return prefill.obstacle;
  return std::min(prefill.obstacle, decode.obstacle);
}

std::tuple<int, std::size_t> load_of(const Placement& placement) {
  const Capacity& decodes = placement.decode != nullptr ? *placement.decode : *placement.prefill;
  return {std::get<0>(load_of(*placement.prefill)), decodes.sequences.size()};
}

}  // namespace

Outcome place(std::span<const Capacity> groups, Need need, int largest_prefill_pool) {
  const Outcome apart = place_disaggregated(groups, need, largest_prefill_pool);
  const Outcome mixed = place_whole(groups, msg::ROLE_MIXED, need);
  const auto* on_pair = std::get_if<Placement>(&apart);
  const auto* on_mixed = std::get_if<Placement>(&mixed);
  if (on_pair != nullptr && on_mixed != nullptr)
    return load_of(*on_mixed) < load_of(*on_pair) ? mixed : apart;
  if (on_pair != nullptr) return apart;
  if (on_mixed != nullptr) return mixed;
  return std::max(std::get<Obstacle>(apart), std::get<Obstacle>(mixed));
}

}  // namespace baton::actors
