#include "actors/front/admission/displacement.hpp"

#include <algorithm>
#include <optional>

#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

using Victims = std::vector<msg::Attempt>;

struct Candidate {
  const msg::SequenceLoad* sequence = nullptr;
  const Grant* grant = nullptr;
  bool ends_soon = false;  // Its answer takes only a moment more.
};

// One group, as a request that does not fit there sees it.
struct Crowd {
  Holding need;
  Holding lack;  // What has to be freed, beside what is being freed already.
  std::vector<Candidate> candidates;

  bool has_enough() const { return lack.slots <= 0 && lack.pages <= 0; }
};

// A group counts a token as it plans its step, some steps before the gateway has it.
bool has_made_progress(const msg::SequenceLoad& sequence, const Grant& grant) {
  constexpr int planned_tokens = 4;
  return sequence.is_decoding() &&
         grant.total_tokens() - sequence.prompt_tokens() - sequence.output_left() >= planned_tokens;
}

// A request that was preempted before is spared until it has sent new tokens, so that it ends some day.
Crowd crowd_at(const Option& option, const msg::Attempt& own, const Grants& grants) {
  const Capacity& group = *option.group;
  Crowd crowd{.need = {1, static_cast<double>(option.pages())}};
  crowd.lack = crowd.need - Holding{static_cast<double>(group.free_slots()),
                                    static_cast<double>(group.free_pages + group.load->closing_pages())};
  for (const msg::SequenceLoad& sequence : group.load->sequences()) {
    if (sequence.tenant().empty()) continue;
    const Grant* grant = grants.of_room(own.front(), sequence.room());
    if (grant == nullptr || grant->is_displaced() ||
        std::ranges::count(grant->accounts(), group.index) == 0) {
      crowd.lack -= holding_of(sequence);
    } else if (!grant->is_resumed() || has_made_progress(sequence, *grant)) {
      const bool ends_soon =
          from_seconds(sequence.output_left() * group.token_gap_seconds()) < sweep_interval;
      crowd.candidates.push_back({&sequence, grant, ends_soon});
    }
  }
  return crowd;
}

struct Taking {
  Victims victims;
  double lowest_level = 0;  // Of a tenant that gives way, before it does.
};

// Takes from the tenant with the highest level each time: its request of the lowest priority, and the
// youngest of those. No tenant within its share gives way. One is left with at least the level that the asker
// gets, so that it cannot take the capacity back. Only a request that is due may take a tenant below that,
// and any other takes only from answers that last.
std::optional<Taking> taking_in(Crowd crowd, const WaitingRequest& entry, const Shares& shares, Holdings all,
                                double fair) {
  constexpr double rounding_error = 1e-9;
  const std::string& asker = tenant_of(entry);
  const double own_level = shares.level_of(asker, all.of(asker), all) - rounding_error;
  const double wanted = shares.level_of(asker, all.of(asker) + crowd.need, all) - rounding_error;
  const bool floods_beyond_share = wanted > fair && shares.has_line(asker);
  const auto level_of = [&](const Candidate& each, Holding without = {}) {
    const std::string& tenant = each.sequence->tenant();
    return shares.level_of(tenant, all.of(tenant) - without, all);
  };
  const auto is_spared = [&](const Candidate& each) {
    if (entry.is_overdue()) return level_of(each) < own_level;
    if (each.sequence->tenant() == asker || level_of(each) <= fair + rounding_error) return true;
    if (each.ends_soon && floods_beyond_share) return true;
    // With more tenants than slots, two that would only swap places stay as they are, unless one has it all.
    if (level_of(each) <= wanted + 2 * rounding_error && all.by_tenant.size() > 1) return true;
    return !entry.is_due() && (each.ends_soon || !each.sequence->is_decoding() ||
                               level_of(each, holding_of(*each.sequence)) < wanted);
  };
  Taking taking;
  while (!crowd.has_enough()) {
    std::erase_if(crowd.candidates, is_spared);
    if (crowd.candidates.empty()) return std::nullopt;
    const auto next = std::ranges::max_element(crowd.candidates, {}, [&](const Candidate& each) {
      return std::tuple(level_of(each), -std::int64_t{each.grant->priority()}, each.sequence->room());
    });
    taking.victims.push_back(next->grant->attempt());
    taking.lowest_level = level_of(*next);
    crowd.lack -= holding_of(*next->sequence);
    all.by_tenant[next->sequence->tenant()] -= holding_of(*next->sequence);
    crowd.candidates.erase(next);
  }
  return taking;
}

// The groups that could ever hold the request's decode, or else its prefill.
std::vector<Crowd> crowds_for(const msg::Enqueue& request, std::span<const Option> options,
                              const Grants& grants, bool of_decode) {
  std::vector<Crowd> crowds;
  for (Option option : options) {
    const msg::GroupShape& shape = option.group->shape();
    if (!of_decode) option.need.max_new_tokens = 1;
    if (option.group->decodes() == of_decode && has_all(shape, request.needs()) &&
        pages_at_end(shape, option.need.prompt_tokens, option.need.max_new_tokens) <= shape.pages())
      crowds.push_back(crowd_at(option, request.attempt(), grants));
  }
  return crowds;
}

}  // namespace

// Prefill groups free their capacity soon by themselves, so only a request that is due displaces any there.
Victims choose_victims(const WaitingRequest& entry, std::span<const Option> options, const Shares& shares,
                       std::span<const Capacity> groups, const Grants& grants) {
  const msg::Enqueue& request = entry.request();
  const bool needs_only_prefill =
      request.max_new_tokens() == 1 && std::ranges::count(groups, msg::ROLE_PREFILL, &Capacity::role) > 0;
  for (const bool of_decode : {true, false}) {
    if (of_decode ? needs_only_prefill : !entry.is_due()) continue;
    std::vector<Crowd> crowds = crowds_for(request, options, grants, of_decode);
    if (std::ranges::any_of(crowds, &Crowd::has_enough)) continue;
    const Holdings all = holdings_in(groups, of_decode);
    const double fair = shares.fair_level(all);
    Taking best;
    for (Crowd& crowd : crowds) {
      std::optional<Taking> taking = taking_in(std::move(crowd), entry, shares, all, fair);
      if (taking && taking->lowest_level > best.lowest_level) best = std::move(*taking);
    }
    return best.victims;
  }
  return {};
}

}  // namespace baton::actors
