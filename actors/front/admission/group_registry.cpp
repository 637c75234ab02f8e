#include "actors/front/admission/group_registry.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

void drop_promise(msg::LedgerState::Account& account, const msg::Attempt& attempt) {
  auto& promises = *account.mutable_promises();
  const auto found = std::ranges::find(promises, attempt, &msg::LedgerState::Promise::attempt);
  if (found != promises.end()) promises.erase(found);
}

bool is_known(const msg::GroupShape& shape) {
  return shape.pages() > 0;
}

bool runs(const msg::LedgerState::Account& account) {
  return !account.group().members().empty();
}

bool stays(const msg::LedgerState::Account& account) {
  return runs(account) && !account.drained() && !account.has_leave_by();
}

std::string why_down(const msg::LedgerState::Account& account) {
  const msg::GroupShape& shape = account.group().shape();
  if (account.drained()) return shape.name() + " is drained";
  if (account.has_leave_by()) return shape.name() + " is leaving";
  if (!account.reason().empty()) return fmt::format("{} is restarting ({})", shape.name(), account.reason());
  return is_known(shape) ? shape.name() + " is starting"
                         : fmt::format("{} is awaited from node {}", shape.name(), shape.node());
}

bool share_processors(const msg::Processors& left, const msg::Processors& right) {
  if (std::ranges::find_first_of(left.gpus(), right.gpus()) != left.gpus().end()) return true;
  if (left.machine() != right.machine()) return false;
  for (std::size_t byte = 0; byte < std::min(left.cores().size(), right.cores().size()); ++byte) {
    if ((left.cores()[byte] & right.cores()[byte]) != 0) return true;
  }
  return false;
}

void count_load(Capacity& capacity, const msg::LedgerState::Account& account) {
  const msg::GroupLoad& load = account.load();
  capacity.free_pages = load.free_pages();
  capacity.last_promise = account.last_promise();
  capacity.may_lend = account.may_lend() && load.has_cost();
  capacity.sequences.clear();
  for (const msg::SequenceLoad& sequence : load.sequences()) capacity.sequences.push_back(&sequence);
  for (const auto& promise : account.promises()) {
    capacity.sequences.push_back(&promise.load());
    capacity.free_pages -= promise.load().pages();
  }
  capacity.backlog_tokens = load.prompt_tokens_in_flight();
  capacity.holdings.clear();
  for (const msg::SequenceLoad* sequence : capacity.sequences) {
    capacity.backlog_tokens += sequence->prompt_left();
    if (!sequence->tenant().empty()) capacity.holdings[sequence->tenant()] += holding_of(*sequence);
  }
}

}  // namespace

double Capacity::backlog_seconds() const {
  double seconds = load->seconds_in_flight();
  for (const msg::SequenceLoad* sequence : sequences)
    seconds += seconds_for(sequence->prompt_left(), sequence->prompt_tokens());
  return seconds;
}

GroupRegistry::GroupRegistry(const std::vector<msg::GroupShape>& groups) {
  for (const msg::GroupShape& shape : groups) account_of(shape);
}

void GroupRegistry::note_up(const msg::Group& group) {
  Account& account = account_of(group.shape());
  const msg::Processors before = account.group().shape().processors();
  *account.mutable_group() = group;
  account.set_vacated(false);
  account.set_is_removed(false);
  account.clear_reload();
  settle_drained(account);
  settle_lenders(before, account);
  overview_.reset();
}

bool GroupRegistry::note_load(int group, const msg::GroupLoad& load) {
  Account& account = *state_.mutable_accounts(group);
  if (account.vacated()) return false;
  if (!account.has_load()) overview_.reset();
  account.set_is_returning(false);
  *account.mutable_load() = load;
  account.mutable_load()->clear_keys_cached();
  account.mutable_load()->clear_keys_evicted();
  for (const msg::Attempt& attempt : load.seen()) drop_promise(account, attempt);
  refresh_capacity(group);
  return true;
}

void GroupRegistry::note_down(const msg::GroupDown& down, Time now) {
  Account& account = account_of(down.group().shape());
  account.mutable_group()->clear_members();
  account.clear_load();
  account.clear_promises();
  account.clear_leave_by();
  account.set_back_at(now.count() + down.back_in());
  account.set_reason(down.reason());
  account.set_is_returning(down.is_replaced());
  account.set_is_removed(down.is_removed());
  if (!down.is_replaced()) account.clear_reload();
  if (down.is_removed()) {
    const msg::Processors before =
        std::exchange(*account.mutable_group()->mutable_shape()->mutable_processors(), {});
    account.mutable_group()->mutable_shape()->clear_pages();
    settle_lenders(before, account);
  }
  overview_.reset();
}

void GroupRegistry::set_drained(const msg::Settings& settings) {
  *state_.mutable_settings() = settings;
  for (Account& account : *state_.mutable_accounts()) settle_drained(account);
  overview_.reset();
}

void GroupRegistry::note_leaving(const msg::Process& leader, Time by) {
  for (Account& account : *state_.mutable_accounts()) {
    if (runs(account) && rank_0_of(account.group()) == leader) account.set_leave_by(by.count());
  }
  overview_.reset();
}

void GroupRegistry::note_reload(const msg::GroupLeaving& leaving) {
  const std::string name(group_of(leaving.leader()));
  if (!is_up(name) || rank_0_of(account_of(name).group()) != leaving.leader()) return;
  Account& account = account_of(name);
  if (account.has_reload()) *account.mutable_reload() = leaving;
  if (is_any_leaving() || std::ranges::any_of(state_.accounts(), &Account::is_returning)) return;
  if (!leaving.has_successor() && !can_serve_without_the_leaving(&account)) return;
  *account.mutable_reload() = leaving;
  note_leaving(leaving.leader(), Time::max());
}

const msg::GroupLeaving* GroupRegistry::reload_of(const std::string& group) const {
  const Account& account = account_of(group);
  return account.has_reload() && Time(account.leave_by()) == Time::max() ? &account.reload() : nullptr;
}

std::vector<msg::Group> GroupRegistry::leaving() const {
  std::vector<msg::Group> groups;
  for (const Account& account : state_.accounts()) {
    if (account.has_leave_by()) groups.push_back(account.group());
  }
  return groups;
}

bool GroupRegistry::must_leave(const std::string& group, Time now) const {
  return now >= Time(account_of(group).leave_by());
}

void GroupRegistry::note_vacated(const std::string& group) {
  account_of(group).set_vacated(true);
}

std::vector<msg::Group> GroupRegistry::groups_on(const std::string& node) const {
  std::vector<msg::Group> groups;
  for (const Account& account : state_.accounts()) {
    if (account.has_load() && account.group().shape().node() == node) groups.push_back(account.group());
  }
  return groups;
}

void GroupRegistry::promise(int group, const msg::Attempt& attempt, const msg::SequenceLoad& load) {
  Account& account = *state_.mutable_accounts(group);
  state_.set_promises_made(state_.promises_made() + 1);
  account.set_last_promise(state_.promises_made());
  auto& promise = *account.add_promises();
  *promise.mutable_attempt() = attempt;
  *promise.mutable_load() = load;
  refresh_capacity(group);
}

void GroupRegistry::withdraw(int group, const msg::Attempt& attempt) {
  drop_promise(*state_.mutable_accounts(group), attempt);
  refresh_capacity(group);
}

const std::vector<Capacity>& GroupRegistry::capacities() const {
  return overview().capacities;
}

const GroupRegistry::Overview& GroupRegistry::overview() const {
  if (overview_) return *overview_;
  Overview& made = overview_.emplace(Overview{});
  made.serves_from =
      std::min(back_at(msg::ROLE_MIXED), std::max(back_at(msg::ROLE_PREFILL), back_at(msg::ROLE_DECODE)));
  made.largest_prefill_pool = find_largest_prefill_pool();
  const bool spares_the_leaving = can_serve_without_the_leaving();
  std::vector<const msg::GroupShape*> kinds;
  for (const Account& account : state_.accounts()) {
    const int index = static_cast<int>(made.places.size());
    if (account.has_leave_by()) made.is_any_leaving = true;
    const bool counts =
        account.has_load() && !account.drained() && !(account.has_leave_by() && spares_the_leaving);
    made.places.push_back(counts ? static_cast<int>(made.capacities.size()) : -1);
    if (!counts) continue;
    const msg::GroupShape& shape = account.group().shape();
    const auto kind =
        std::ranges::find_if(kinds,
                             [&](const msg::GroupShape* other) {
                               return std::ranges::equal(other->capabilities(), shape.capabilities());
                             }) -
        kinds.begin();
    if (kind == std::ssize(kinds)) kinds.push_back(&shape);
    made.capacities.push_back({.group = &account.group(),
                               .load = &account.load(),
                               .index = index,
                               .role = shape.role(),
                               .kind = static_cast<int>(kind)});
    count_load(made.capacities.back(), account);
  }
  return made;
}

void GroupRegistry::refresh_capacity(int group) {
  if (overview_ && overview_->places[group] >= 0)
    count_load(overview_->capacities[overview_->places[group]], state_.accounts(group));
}

const msg::Group* GroupRegistry::find(const std::string& group) const {
  return indices_.contains(group) ? &account_of(group).group() : nullptr;
}

bool GroupRegistry::has_stand_in(const msg::GroupShape& group) const {
  return std::ranges::any_of(staying_shapes(), [&](const msg::GroupShape& other) {
    return other.role() == group.role() && other.name() != group.name();
  });
}

bool GroupRegistry::is_up(const std::string& group) const {
  return indices_.contains(group) && account_of(group).has_load();
}

bool GroupRegistry::can_serve() const {
  return serves_from() == Time::min();
}

bool GroupRegistry::can_serve_without_the_leaving(const Account* nor) const {
  const auto has = [&](msg::Role role) {
    return std::ranges::any_of(state_.accounts(), [&](const Account& account) {
      return &account != nor && account.group().shape().role() == role && account.has_load() &&
             stays(account);
    });
  };
  return has(msg::ROLE_MIXED) || (has(msg::ROLE_PREFILL) && has(msg::ROLE_DECODE));
}

// Every gateway gets this text at each change, and puts it into each 503.
std::string GroupRegistry::what_is_down() const {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> parts;
  for (const Account& account : state_.accounts()) {
    if ((stays(account) && account.has_load()) || account.is_removed()) continue;
    if (parts.size() == most_named) return fmt::format("{}; and more groups", fmt::join(parts, "; "));
    parts.push_back(why_down(account));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

int GroupRegistry::find_largest_prefill_pool() const {
  int of_any = 0;
  int of_staying = 0;
  for (const Account& account : state_.accounts()) {
    const msg::GroupShape& shape = account.group().shape();
    if (shape.role() != msg::ROLE_PREFILL) continue;
    of_any = std::max(of_any, pool_tokens(shape));
    if (shape.node().empty() || stays(account)) of_staying = std::max(of_staying, pool_tokens(shape));
  }
  return of_staying > 0 ? of_staying : of_any;
}

GroupRegistry::Shapes GroupRegistry::known_shapes() const {
  Shapes shapes;
  for (const Account& account : state_.accounts()) {
    const msg::GroupShape& shape = account.group().shape();
    const msg::GroupShape& successor = account.reload().successor();
    if (!is_known(shape) || (account.has_reload() && !account.reload().has_successor())) continue;
    const bool shrinks =
        is_known(successor) && successor.role() == shape.role() && successor.pages() < shape.pages();
    shapes.emplace_back(shrinks ? successor : shape);
  }
  return shapes;
}

GroupRegistry::Shapes GroupRegistry::running_shapes() const {
  return shapes_where(runs);
}

GroupRegistry::Shapes GroupRegistry::staying_shapes() const {
  return shapes_where(stays);
}

GroupRegistry::Shapes GroupRegistry::shapes_where(bool (*holds)(const Account&)) const {
  Shapes shapes;
  for (const Account& account : state_.accounts()) {
    if (holds(account)) shapes.emplace_back(account.group().shape());
  }
  return shapes;
}

void GroupRegistry::restore(const msg::LedgerState& state) {
  state_ = state;
  indices_.clear();
  overview_.reset();
  for (const Account& account : state_.accounts())
    indices_.emplace(account.group().shape().name(), indices_.size());
}

GroupRegistry::Account& GroupRegistry::account_of(const msg::GroupShape& shape) {
  if (indices_.try_emplace(shape.name(), state_.accounts_size()).second)
    *state_.add_accounts()->mutable_group()->mutable_shape() = shape;
  return account_of(shape.name());
}

void GroupRegistry::settle_drained(Account& account) const {
  const msg::GroupShape& shape = account.group().shape();
  account.set_drained(std::ranges::count(state_.settings().drained_groups(), shape.name()) > 0 ||
                      std::ranges::count(state_.settings().drained_nodes(), shape.node()) > 0);
}

// A decode group that competes with another group for its devices or cores has no idle time to lend.
void GroupRegistry::settle_lenders(const msg::Processors& before, const Account& changed) {
  const msg::Processors& now = changed.group().shape().processors();
  for (Account& account : *state_.mutable_accounts()) {
    const msg::GroupShape& shape = account.group().shape();
    if (&account != &changed && !share_processors(shape.processors(), before) &&
        !share_processors(shape.processors(), now))
      continue;
    const auto competes = [&](const Account& other) {
      return &other != &account && share_processors(shape.processors(), other.group().shape().processors());
    };
    account.set_may_lend(shape.role() == msg::ROLE_DECODE &&
                         std::ranges::none_of(state_.accounts(), competes));
  }
}

Time GroupRegistry::back_at(msg::Role role) const {
  Time earliest = Time::max();
  for (const Account& account : state_.accounts()) {
    if (account.group().shape().role() != role || account.drained() || account.is_removed()) continue;
    if (account.has_load()) return Time::min();
    earliest = std::min(earliest, Time(account.back_at()));
  }
  return earliest;
}

}  // namespace baton::actors
