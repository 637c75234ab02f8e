// The group registry: what the coordinator knows of each group. That is whether it is up, the load that it
// last reported, and what has been promised to requests that this load does not show yet.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "actors/front/admission/holdings.hpp"
#include "actors/protocol/prefill_cost.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// A group that is up, with the promises counted in. Valid until the registry changes.
struct Capacity {
  const msg::Group* group = nullptr;
  const msg::GroupLoad* load = nullptr;
  std::vector<const msg::SequenceLoad*> sequences;
  int free_pages = 0;
  std::uint64_t last_promise = 0;  // Which promise, counted over all groups, was its latest.
  bool may_lend = false;           // See lending.hpp.
  int index = 0;                   // In the registry.
  // These three spare group selection a visit to each group's messages.
  msg::Role role{};
  int kind = 0;                     // The same for groups with the same capabilities.
  std::int64_t backlog_tokens = 0;  // The prompt tokens that it has yet to compute.
  TenantHoldings holdings;

  const msg::GroupShape& shape() const { return group->shape(); }
  int free_slots() const { return shape().max_sequences() - static_cast<int>(sequences.size()); }
  // For the `tokens` prompt tokens that end at position `end`.
  double seconds_for(int tokens, int end) const {
    return prefill_seconds(load->cost(), shape().chunk_tokens(), tokens, end);
  }
  // The time between a stream's tokens. With speculation, a step gives several.
  double token_gap_seconds() const { return load->step_seconds() / std::max(load->tokens_per_step(), 1.0); }
  // Until the group has computed all the prompts that it has.
  double backlog_seconds() const;
  bool prefills() const { return role != msg::ROLE_DECODE; }
  bool decodes() const { return role != msg::ROLE_PREFILL; }
};

class GroupRegistry {
 public:
  // Valid until the registry changes.
  using Shapes = std::vector<std::reference_wrapper<const msg::GroupShape>>;

  explicit GroupRegistry(const std::vector<msg::GroupShape>& groups);

  // A group counts as up from the first load of its new incarnation. A group that the registry has never
  // heard of may come up too.
  void note_up(const msg::Group& group);
  // False if the group has been vacated.
  bool note_load(int group, const msg::GroupLoad& load);
  void note_down(const msg::GroupDown& down, Time now);
  // A drained group counts as up only for the requests that already use it.
  void set_drained(const msg::Settings& settings);

  void note_leaving(const msg::Process& leader, Time by);
  // The group begins to leave, unless another is still changing, or the cluster could not serve once it is
  // gone.
  void note_reload(const msg::GroupLeaving& leaving);
  // Null unless the group leaves for a reload.
  const msg::GroupLeaving* reload_of(const std::string& group) const;
  std::vector<msg::Group> leaving() const;
  bool is_any_leaving() const { return overview().is_any_leaving; }
  bool must_leave(const std::string& group, Time now) const;
  // The group counts as down from here on, whatever it still reports.
  void note_vacated(const std::string& group);
  // The groups of this node that are up.
  std::vector<msg::Group> groups_on(const std::string& node) const;

  // Groups keep their indices for good.
  int index_of(const std::string& group) const { return indices_.at(group); }
  int size() const { return state_.accounts_size(); }
  void promise(int group, const msg::Attempt& attempt, const msg::SequenceLoad& load);
  void withdraw(int group, const msg::Attempt& attempt);

  // Without the groups that are leaving, if the rest can serve.
  const std::vector<Capacity>& capacities() const;
  const msg::GroupShape& shape_of(const std::string& group) const {
    return account_of(group).group().shape();
  }
  bool is_up(const std::string& group) const;
  // A mixed group is up, or both a prefill and a decode group are.
  bool can_serve() const;
  // When can_serve() is expected to hold. The time is in the past while it holds, or if a start is overdue.
  Time serves_from() const { return overview().serves_from; }
  std::string what_is_down() const;
  // The most prompt tokens that any prefill group could hold. Groups that are leaving count only if no other
  // is up.
  int largest_prefill_pool() const { return overview().largest_prefill_pool; }
  // Null for a group that was never heard of.
  const msg::Group* find(const std::string& group) const;
  // Whether another group of its role runs, and is neither drained nor leaving.
  bool has_stand_in(const msg::GroupShape& group) const;
  const msg::Settings& settings() const { return state_.settings(); }

  // The shapes of all the groups whose nodes have been heard from, up or not. A group that leaves for a
  // reload counts as what it will be, where that is less.
  Shapes known_shapes() const;
  Shapes running_shapes() const;
  // The shapes of the groups that run, and are neither drained nor leaving.
  Shapes staying_shapes() const;

  const msg::LedgerState& snapshot() const { return state_; }
  void restore(const msg::LedgerState& state);

 private:
  using Account = msg::LedgerState::Account;

  // What follows from the accounts. It is worked out again only when a group comes, goes or is drained, so
  // that a request or a load costs no pass over all accounts.
  struct Overview {
    std::vector<Capacity> capacities;
    std::vector<int> places;  // Each account's index in `capacities`, or -1.
    Time serves_from{};
    int largest_prefill_pool = 0;
    bool is_any_leaving = false;
  };

  const Overview& overview() const;
  void refresh_capacity(int group);
  int find_largest_prefill_pool() const;
  // Adds an account if the group has none.
  Account& account_of(const msg::GroupShape& shape);
  Account& account_of(const std::string& group) { return *state_.mutable_accounts(indices_.at(group)); }
  const Account& account_of(const std::string& group) const { return state_.accounts(indices_.at(group)); }
  Shapes shapes_where(bool (*holds)(const Account&)) const;
  void settle_drained(Account& account) const;
  void settle_lenders(const msg::Processors& before, const Account& changed);
  bool can_serve_without_the_leaving(const Account* nor = nullptr) const;
  // Time::min() if a group of this role is up, and Time::max() if there is none.
  Time back_at(msg::Role role) const;

  msg::LedgerState state_;
  std::unordered_map<std::string, int> indices_;  // Each group's index in the accounts.
  mutable std::optional<Overview> overview_;
};

}  // namespace baton::actors
