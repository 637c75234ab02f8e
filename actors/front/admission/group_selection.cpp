#include "actors/front/admission/group_selection.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

// A token that has to be computed delays this request as much as a token in the group's backlog does. It
// weighs more because it also delays every later request, and evicts another token from the cache.
constexpr int recompute_weight = 8;

// The best group for one part of the work, or else why no group can take it.
struct Choice {
  std::optional<Option> option;
  Obstacle obstacle = Obstacle::no_group;
};

enum class Part { prefill, decode, whole };

int prompt_tokens_ahead(const Capacity& group, const Need& need, double longest_pass) {
  const int shares_from = longest_prompt_ahead(group, need, longest_pass);
  int ahead = 0;
  for (const msg::SequenceLoad* sequence : group.sequences) {
    if (sequence->prompt_left() <= shares_from) ahead += sequence->prompt_left();
  }
  return ahead;
}

// Lower is better. Groups that tie take turns, which also spreads new prefixes over their caches.
using Cost = std::tuple<std::int64_t, std::size_t, std::uint64_t>;

// To a group that only decodes, one more sequence is as bad as one more chunk to hand off.
Cost cost_of(const Option& option, Part part) {
  const Capacity& group = *option.group;
  const Need& need = option.need;
  const std::int64_t tokens =
      part == Part::decode ? std::ssize(group.sequences) * group.shape().chunk_tokens() + need.prompt_tokens -
                                 need.reuse.device_tokens
                           : group.backlog_tokens + std::int64_t{recompute_weight} * need.prefill_tokens();
  return {tokens, group.sequences.size(), group.last_promise};
}

// The further answers of one HTTP request leave an eighth of a group's slots and pages to other clients.
int held_back(const Option& option, int total) {
  return option.need.is_extra && !option.group->sequences.empty() ? total / 8 : 0;
}

bool has_slot_for(const Option& option) {
  return option.group->free_slots() > held_back(option, option.group->shape().max_sequences());
}

bool has_pages_for(const Option& option) {
  return option.group->free_pages - option.pages() >= held_back(option, option.group->shape().pages());
}

// A group gets just enough prefill to fill its next step. The rest waits in the queue, where it holds no
// pages and can still be reordered, refused or sent elsewhere. A request that is due does not wait
// for that, since its tenant has less than a step of prompts in the groups.
bool is_busy_for(const Option& option, double longest_pass) {
  const auto& [group, need] = option;
  return !need.is_due && prompt_tokens_ahead(*group, need, longest_pass) >= group->shape().chunk_tokens();
}

std::optional<Obstacle> obstacle_at(const Option& option, Part part, double longest_pass) {
  const auto& [group, need] = option;
  const msg::GroupShape& shape = group->shape();
  if (pages_at_end(shape, need.prompt_tokens, need.max_new_tokens) > shape.pages()) return Obstacle::no_group;
  if (!has_slot_for(option) || !has_pages_for(option)) return Obstacle::no_capacity;
  if (part != Part::decode && is_busy_for(option, longest_pass)) return Obstacle::busy;
  return std::nullopt;
}

using Outcome = std::variant<Selection, Obstacle>;

class GroupSelector {
 public:
  GroupSelector(std::span<const Option> options, const Constraints& constraints)
      : options_(options), constraints_(constraints), request_(options.front().need) {}

  // For groups that can all hand off to each other.
  Outcome select_groups() const { return better_of(select_pair(), select_one(msg::ROLE_MIXED)); }

  // For groups of several versions, or nodes that cannot all reach each other. Each way of handing off has
  // its own pairs. With no pair at all, the request is prefilled where it decodes.
  Outcome select_by_handoff() const {
    std::set<std::string> handoffs;
    for (const Option& option : options_) {
      for (const std::string& name : option.group->shape().capabilities()) {
        if (name.starts_with(handoff_prefix)) handoffs.insert(name);
      }
    }
    Outcome best = Obstacle::no_group;
    for (const std::string& name : handoffs) {
      std::vector<Option> alike(options_.begin(), options_.end());
      std::erase_if(alike,
                    [&](const Option& option) { return !has_capability(option.group->shape(), name); });
      best = better_of(best, GroupSelector(alike, constraints_).select_pair_in_reach());
    }
    const auto* obstacle = std::get_if<Obstacle>(&best);
    if (obstacle != nullptr && *obstacle == Obstacle::no_group) best = select_one(msg::ROLE_DECODE);
    return better_of(best, select_one(msg::ROLE_MIXED));
  }

 private:
  // The less loaded selection, or the obstacle that is nearer to admission.
  static Outcome better_of(const Outcome& first, const Outcome& second) {
    const auto* on_first = std::get_if<Selection>(&first);
    const auto* on_second = std::get_if<Selection>(&second);
    if (on_first != nullptr && on_second != nullptr)
      return load_of(*on_second) < load_of(*on_first) ? second : first;
    if (on_first != nullptr) return first;
    if (on_second != nullptr) return second;
    return std::max(std::get<Obstacle>(first), std::get<Obstacle>(second));
  }

  static std::tuple<std::int64_t, std::size_t> load_of(const Selection& selection) {
    const Capacity& decodes = *selection.decode.value_or(selection.prefill).group;
    return {std::get<0>(cost_of(selection.prefill, Part::prefill)), decodes.sequences.size()};
  }

  Outcome select_pair_in_reach() const {
    if (constraints_.cuts.empty()) return select_pair();
    std::set<std::string> decode_nodes;
    for (const Option& option : options_) {
      if (option.group->role == msg::ROLE_DECODE) decode_nodes.insert(option.group->shape().node());
    }
    Outcome best = Obstacle::no_group;
    for (const std::string& node : decode_nodes) {
      std::vector<Option> in_reach(options_.begin(), options_.end());
      std::erase_if(in_reach, [&](const Option& option) {
        const msg::GroupShape& shape = option.group->shape();
        if (shape.role() == msg::ROLE_DECODE) return shape.node() != node;
        return std::ranges::count(constraints_.cuts, std::pair(shape.node(), node)) > 0;
      });
      best = better_of(best, GroupSelector(in_reach, constraints_).select_pair());
    }
    return best;
  }

  Outcome select_pair() const {
    if (request_.prompt_tokens > constraints_.largest_prefill_pool) return select_one(msg::ROLE_DECODE);
    if (request_.max_new_tokens == 1) return select_one(msg::ROLE_PREFILL);
    const Choice prefill = choose(msg::ROLE_PREFILL, Part::prefill);
    const Choice decode = choose(msg::ROLE_DECODE, Part::decode);
    if (decode.option && is_faster_alone(*decode.option, prefill)) return Selection{*decode.option};
    if (prefill.option && decode.option) return Selection{*prefill.option, decode.option};
    if (prefill.option) return decode.obstacle;
    if (decode.option) return prefill.obstacle;
    return std::min(prefill.obstacle, decode.obstacle);
  }

  Outcome select_one(msg::Role role) const {
    const Choice choice = choose(role, Part::whole);
    if (!choice.option) return choice.obstacle;
    return Selection{*choice.option};
  }

  // A mostly cached prompt skips the hand-off if decode has no other prompt, and either can take the rest in
  // half a step and no later than prefill, or has far less of it to compute.
  static bool is_faster_alone(const Option& decode, const Choice& prefill) {
    const int tokens = decode.need.prefill_tokens();
    if (tokens > decode.need.reuse.cached_tokens || decode.group->backlog_tokens > 0) return false;
    const bool is_little = 2 * tokens <= decode.group->shape().chunk_tokens();
    if (!prefill.option) return is_little;
    const int at_prefill = prefill.option->need.prefill_tokens();
    return much_longer * tokens <= at_prefill ||
           (is_little && tokens <= prefill.option->group->backlog_tokens + at_prefill);
  }

  Choice choose(msg::Role role, Part part) const {
    Choice best;
    std::optional<Option> best_busy;
    const auto keep_cheaper = [part](std::optional<Option>& kept, const Option& option) {
      if (!kept || cost_of(option, part) < cost_of(*kept, part)) kept = option;
    };
    for (Option option : options_) {
      if (option.group->role != role) continue;
      if (part == Part::prefill) option.need.max_new_tokens = 1;
      // A group that costs more than a free one changes nothing, whatever its obstacle.
      if (best.option && cost_of(*best.option, part) <= cost_of(option, part)) continue;
      const std::optional<Obstacle> obstacle = obstacle_at(option, part, constraints_.longest_pass);
      if (!obstacle) keep_cheaper(best.option, option);
      if (obstacle == Obstacle::busy && can_wait_for(*option.group)) keep_cheaper(best_busy, option);
      best.obstacle = std::max(best.obstacle, obstacle.value_or(Obstacle::no_group));
    }
    const bool waits = best.option && best_busy &&
                       best_busy->need.prefill_tokens() < best.option->need.prefill_tokens() &&
                       cost_of(*best_busy, part) < cost_of(*best.option, part);
    return waits ? Choice{.obstacle = Obstacle::choosy} : best;
  }

  bool can_wait_for(const Capacity& group) const {
    return group.load->cost().step() + group.load->cost().token() > 0 &&
           group.backlog_seconds() < constraints_.seconds_to_spare;
  }

  std::span<const Option> options_;
  const Constraints& constraints_;
  Need request_;
};

}  // namespace

int longest_prompt_ahead(const Capacity& group, const Need& need, double longest_pass) {
  const int tokens = need.prefill_tokens();
  const bool passes = need.is_due || tokens <= group.shape().chunk_tokens() ||
                      group.seconds_for(tokens, need.prompt_tokens) <= longest_pass;
  return passes ? std::max(much_longer * tokens, group.shape().chunk_tokens())
                : std::numeric_limits<int>::max();
}

int Option::pages() const {
  return pages_at_start(group->shape(), need.prompt_tokens, need.max_new_tokens) - need.reuse.shared_pages;
}

bool waits_for_prefill(std::span<const Option> options, double longest_pass) {
  return std::ranges::all_of(options, [&](const Option& option) {
    return !option.group->prefills() || is_busy_for(option, longest_pass);
  });
}

std::optional<msg::Bottleneck> bottleneck_of(std::span<const Option> options, double longest_pass) {
  bool has_slot = false;
  bool has_pages = false;
  bool can_start = false;
  for (const Option& option : options) {
    if (!can_start && option.group->prefills()) can_start = !obstacle_at(option, Part::prefill, longest_pass);
    if (has_pages || !option.group->decodes() || !has_slot_for(option)) continue;
    has_slot = true;
    has_pages = has_pages_for(option);
  }
  if (!has_slot) return msg::BOTTLENECK_DECODE_SLOTS;
  if (!has_pages) return msg::BOTTLENECK_DECODE_PAGES;
  return can_start ? std::nullopt : std::optional(msg::BOTTLENECK_PREFILL);
}

Outcome select_groups(std::span<const Option> options, const Constraints& constraints,
                      const Capabilities& needs) {
  const msg::GroupShape& first = options.front().group->shape();
  const bool are_alike = std::ranges::all_of(
      options, [&](const Option& option) { return option.group->kind == options.front().group->kind; });
  if (are_alike && constraints.cuts.empty() && has_all(first, needs))
    return GroupSelector(options, constraints).select_groups();
  std::vector<Option> able(options.begin(), options.end());
  std::erase_if(able, [&](const Option& option) { return !has_all(option.group->shape(), needs); });
  return able.empty() ? Obstacle::no_group : GroupSelector(able, constraints).select_by_handoff();
}

}  // namespace baton::actors
