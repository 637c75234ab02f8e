#include "actors/admission/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/rank/reservation.hpp"

namespace baton::actors {
namespace {

void drop_promise(msg::LedgerState::Account& account, const msg::Attempt& attempt) {
  auto& promises = *account.mutable_promises();
  const auto found = std::ranges::find(promises, attempt, &msg::LedgerState::Promise::attempt);
  if (found != promises.end()) promises.erase(found);
}

}  // namespace

Ledger::Ledger(const std::vector<msg::GroupShape>& groups) {
  for (const msg::GroupShape& shape : groups)
    *state_.add_accounts()->mutable_group()->mutable_shape() = shape;
}

void Ledger::note_up(const msg::Group& group) {
  Account& account = *state_.mutable_accounts(index_of(group.shape().name()));
  *account.mutable_group() = group;
}

void Ledger::note_load(const msg::GroupLoad& load) {
  Account& account = *state_.mutable_accounts(index_of(load.group()));
  *account.mutable_load() = load;
  account.mutable_load()->clear_keys_cached();
  account.mutable_load()->clear_keys_evicted();
  for (const msg::Attempt& attempt : load.seen()) drop_promise(account, attempt);
}

void Ledger::note_down(const msg::GroupDown& down, Time now) {
  Account& account = *state_.mutable_accounts(index_of(down.group().shape().name()));
  account.clear_load();
  account.clear_promises();
  account.set_back_at(now.count() + down.back_in());
  account.set_reason(down.reason());
}

void Ledger::set_drained(const msg::Settings& settings) {
  for (Account& account : *state_.mutable_accounts()) {
    account.set_drained(std::ranges::count(settings.drained_groups(), account.group().shape().name()) > 0);
  }
}

void Ledger::promise(const std::string& group, const msg::Attempt& attempt, const msg::SequenceLoad& load) {
  Account& account = *state_.mutable_accounts(index_of(group));
  state_.set_promises_made(state_.promises_made() + 1);
  account.set_last_promise(state_.promises_made());
  auto& promise = *account.add_promises();
  *promise.mutable_attempt() = attempt;
  *promise.mutable_load() = load;
}

void Ledger::withdraw(const msg::Attempt& attempt) {
  for (Account& account : *state_.mutable_accounts()) drop_promise(account, attempt);
}

std::vector<Capacity> Ledger::capacities() const {
  std::vector<Capacity> all;
  for (const Account& account : state_.accounts()) {
    if (!account.has_load() || account.drained()) continue;
    Capacity capacity{.group = &account.group(),
                      .load = &account.load(),
                      .free_pages = account.load().free_pages(),
                      .last_promise = account.last_promise()};
    for (const msg::SequenceLoad& sequence : account.load().sequences())
      capacity.sequences.push_back(&sequence);
    for (const auto& promise : account.promises()) {
      capacity.sequences.push_back(&promise.load());
      capacity.free_pages -= promise.load().pages();
    }
    all.push_back(std::move(capacity));
  }
  return all;
}

bool Ledger::is_up(const std::string& group) const {
  return state_.accounts(index_of(group)).has_load();
}

bool Ledger::can_serve() const {
  return serves_from() == Time::min();
}

Time Ledger::serves_from() const {
  return std::min(back_at(msg::ROLE_MIXED), std::max(back_at(msg::ROLE_PREFILL), back_at(msg::ROLE_DECODE)));
}

std::string Ledger::what_is_down() const {
  std::vector<std::string> parts;
  for (const Account& account : state_.accounts()) {
    const std::string& name = account.group().shape().name();
    if (account.drained()) parts.push_back(name + " is drained");
    if (account.has_load() || account.drained()) continue;
    parts.push_back(account.reason().empty() ? fmt::format("{} is starting", name)
                                             : fmt::format("{} is restarting ({})", name, account.reason()));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

int Ledger::largest_prefill_pool() const {
  int tokens = 0;
  for (const Account& account : state_.accounts()) {
    const msg::GroupShape& shape = account.group().shape();
    if (shape.role() == msg::ROLE_PREFILL) tokens = std::max(tokens, pool_tokens(shape));
  }
  return tokens;
}

int Ledger::index_of(const std::string& group) const {
  int index = 0;
  while (state_.accounts(index).group().shape().name() != group) ++index;
  return index;
}

Time Ledger::back_at(msg::Role role) const {
  Time earliest = Time::max();
  for (const Account& account : state_.accounts()) {
    if (account.group().shape().role() != role || account.drained()) continue;
    if (account.has_load()) return Time::min();
    earliest = std::min(earliest, Time(account.back_at()));
  }
  return earliest;
}

}  // namespace baton::actors
