// What the front knows of each group: whether it is up, the load that it last reported, and what has been
// promised to requests that this load does not show yet.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// A group that is up, with the promises counted in. Valid until the ledger changes.
struct Capacity {
  const msg::Group* group = nullptr;
  const msg::GroupLoad* load = nullptr;
  std::vector<const msg::SequenceLoad*> sequences;
  int free_pages = 0;
  std::uint64_t last_promise = 0;  // Counts up over all groups.

  const msg::GroupShape& shape() const { return group->shape(); }
  int free_slots() const { return shape().max_sequences() - static_cast<int>(sequences.size()); }
  bool prefills() const { return shape().role() != msg::ROLE_DECODE; }
  bool decodes() const { return shape().role() != msg::ROLE_PREFILL; }
};

class GroupRegistry {
 public:
  explicit GroupRegistry(const std::vector<msg::GroupShape>& groups);

  // A group counts as up from the first load of its new incarnation. Any may come, with any shape.
  void note_up(const msg::Group& group);
  // False if the group has been vacated.
  bool note_load(const msg::GroupLoad& load);
  void note_down(const msg::GroupDown& down, Time now);
  // A drained group counts as up only for those who use it already.
  void set_drained(const msg::Settings& settings);

  void note_leaving(const msg::Process& leader, Time by);
  std::vector<msg::Group> leaving() const;
  bool must_leave(const std::string& group, Time now) const;
  // It counts as down from here on, whatever it still reports.
  void note_vacated(const std::string& group);
  // Those that are up, on this node.
  std::vector<msg::Group> groups_on(const std::string& node) const;

  void promise(const std::string& group, const msg::Attempt& attempt, const msg::SequenceLoad& load);
  void withdraw(const msg::Attempt& attempt);

  // Without the groups that are leaving, if the rest can serve.
  std::vector<Capacity> capacities() const;
  bool is_up(const std::string& group) const;
  // A mixed group is up, or both a prefill and a decode group are.
  bool can_serve() const;
  // When that should be so. It lies in the past while it is so, and for a start that is overdue.
  Time serves_from() const;
  std::string what_is_down() const;
  // The most prompt tokens that any prefill group could hold: one that stays, or else any.
  int largest_prefill_pool() const;

  // Of all the groups whose nodes have been heard from, up or not.
  std::vector<msg::GroupShape> known_shapes() const;
  std::vector<msg::GroupShape> running_shapes() const;
  // Of those that run, and are neither drained nor leaving.
  std::vector<msg::GroupShape> staying_shapes() const;

  const msg::LedgerState& snapshot() const { return state_; }
  void restore(const msg::LedgerState& state);

 private:
  using Account = msg::LedgerState::Account;

  // Opens it if need be.
  Account& account_of(const msg::GroupShape& shape);
  Account& account_of(const std::string& group) { return *state_.mutable_accounts(indices_.at(group)); }
  const Account& account_of(const std::string& group) const { return state_.accounts(indices_.at(group)); }
  std::vector<msg::GroupShape> shapes_where(bool (*holds)(const Account&)) const;
  void settle_drained(Account& account) const;
  bool can_serve_without_the_leaving() const;
  // Time::min() if a group of this role is up, and Time::max() if there is none.
  Time back_at(msg::Role role) const;

  msg::LedgerState state_;
  std::map<std::string, int> indices_;  // Of the accounts.
};

}  // namespace baton::actors
