// Shares the cluster among tenants by weight. It puts the waiting requests into the order in which tenants
// should be served, and the rest of the admission queue works from that order alone.
//
// Prefill is shared by start-time fair queueing, the form of deficit round robin that gives each request a
// place in one queue. A tenant's clock advances by the predicted cost of each of its prompts, over its
// weight, and the tenant with the earliest clock goes next.
//
// Decode is held and not spent, so while it is what requests wait for, the tenant that holds the least of it
// for its weight goes next.
//
// A request is due if its tenant is behind the common clock, has not been refused lately, has less than a
// step of other prompts to prefill, and would hold no more than its share of decode, nor twice that with all
// of its waiting requests. Such a request passes all others, in the queue and in a step.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "actors/front/admission/waiting.hpp"

namespace baton::actors {

// What the groups that decode hold, or else what the prefill groups do.
Holdings holdings_in(std::span<const Capacity> groups, bool of_decode);

class Shares {
 public:
  // The references are to the admission queue's own members.
  Shares(const config::Admission& limits, const GroupRegistry& registry, const msg::Bottleneck& bottleneck,
         WaitingRequests& waiting)
      : limits_(limits), registry_(registry), bottleneck_(bottleneck), waiting_(waiting) {}

  // False unless some tenant has lately had a request. The other calls then change nothing.
  bool is_on() const { return !accounts_.empty(); }

  // Accounts for what each tenant has held until now. Call it before a request lets go of anything.
  void catch_up(Time now);
  void note_arrival(const msg::Enqueue& request, Time now);
  void note_refusal(const std::string& tenant, Time now);
  void note_displacement(const std::string& asker);
  void note_lending(Time now);
  // For a request that is admitted, and has this much to prefill.
  void charge(const msg::Enqueue& request, const Need& need);

  // Gives every waiting request its turn, and sorts them. `newcomer` gets the turn that it would have too. A
  // large queue keeps its order for some milliseconds, in which only newcomers are placed.
  void order(Time now, WaitingRequest* newcomer = nullptr);

  // A tenant's part of the holdings, over its weight. Fairness is that no tenant's level is higher than that
  // of another which wants more.
  double level_of(std::string_view tenant, Holding held, const Holdings& all) const;
  // The level of a tenant that holds just its share.
  double fair_level(const Holdings& all) const;
  bool has_line(std::string_view tenant) const;
  bool wants_more(std::string_view tenant, Time now) const;  // It has a line, or was refused lately.
  std::vector<msg::Tenant> last_refused(std::size_t most, Time now) const;

  void report(msg::QueueVitals& vitals) const;
  msg::SharesState snapshot() const;
  void restore(const msg::SharesState& state);

 private:
  using Account = msg::SharesState::Account;
  struct Line;
  struct Item;
  struct Standing;

  void advance(Time now, const Holdings& decode);
  bool is_large() const;
  Standing standing_of(const Holdings& decode, const Holdings& prefill, const WaitingRequest* newcomer) const;
  void place(const Item& item, const Standing& standing, Time now) const;
  Holding decode_need(const WaitingRequest& entry) const;
  double weight_of(std::string_view tenant) const;
  double total_weight() const;
  double credit() const;
  bool is_decode_short() const {
    return bottleneck_ != msg::BOTTLENECK_PREFILL && updated_at_ >= lends_until_;
  }

  const config::Admission& limits_;
  const GroupRegistry& registry_;
  const msg::Bottleneck& bottleneck_;
  WaitingRequests& waiting_;
  std::map<std::string, Account, std::less<>> accounts_;
  double clock_ = 0;  // Where the clock of a tenant would be that had got exactly its share.
  Time updated_at_{};
  Time lends_until_{};
};

}  // namespace baton::actors
