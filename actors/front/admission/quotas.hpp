// Enforces each tenant's own limits, for the whole cluster: max_running_requests and tokens_per_minute.
//
// A request claims its prompt and its expected answer when it arrives, and settles for what it really used
// when it ends. Spent tokens drain at the tenant's rate, so a minute's worth may come at once.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Quotas {
 public:
  // The refusal, if the request is past a limit. A request claims only once, however many attempts it takes.
  // One that began under an earlier coordinator is never refused.
  std::optional<msg::Ending> claim(const msg::Enqueue& request, double expected_answer, Time now);
  void settle(const msg::Withdraw& withdraw, Time now);
  // Tells the client of a refused request what is left of its tenant's limits.
  void add_limits(const msg::Enqueue& request, Time now, msg::Ending& refusal) const;

  // Those that have a claim.
  std::set<std::uint64_t> rooms() const;
  msg::QuotasState snapshot() const;
  void restore(const msg::QuotasState& state);

 private:
  using Account = msg::QuotasState::Account;

  std::map<std::string, Account> accounts_;
  std::map<std::uint64_t, msg::QuotasState::Claim> claims_;  // By room.
};

}  // namespace baton::actors
