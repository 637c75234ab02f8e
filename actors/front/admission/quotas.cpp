#include "actors/front/admission/quotas.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/front/admission/queue_ahead.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

using QuotaAccount = msg::QuotasState::Account;

double tokens_a_second(const QuotaAccount& account) {
  return static_cast<double>(account.tokens_per_minute()) / 60;
}

double spent_at(const QuotaAccount& account, Time now) {
  if (account.tokens_per_minute() == 0) return 0;
  return std::max(
      account.spent_tokens() - tokens_a_second(account) * in_seconds(now - Time(account.spent_at())), 0.0);
}

void spend(QuotaAccount& account, std::int64_t tokens, Time now) {
  account.set_spent_tokens(std::max(spent_at(account, now) + static_cast<double>(tokens), 0.0));
  account.set_spent_at(now.count());
}

std::optional<msg::Ending> refusal_by_quota(const msg::Enqueue& request, const QuotaAccount& account,
                                            std::int64_t tokens) {
  const msg::Tenant& tenant = request.tenant();
  const auto refusal = [&](const std::string& reason, double seconds) {
    return make_ending(msg::CAUSE_RATE_LIMITED, fmt::format("tenant {} {}", tenant.name(), reason),
                       retry_after(from_seconds(seconds)));
  };
  const std::int64_t limit = tenant.tokens_per_minute();
  if (limit > 0 && request.prompt_tokens() > limit) {
    return refusal(fmt::format("can never send a prompt of {} tokens, since its tokens_per_minute is {}",
                               request.prompt_tokens(), limit),
                   60);
  }
  if (tenant.max_running_requests() > 0 && account.requests() >= tenant.max_running_requests())
    return refusal(
        fmt::format("is at its own limit (max_running_requests is {})", tenant.max_running_requests()), 0);
  if (const double excess = account.spent_tokens() + static_cast<double>(tokens - limit);
      limit > 0 && excess > 0)
    return refusal(fmt::format("is at its own limit (tokens_per_minute is {})", limit),
                   excess / tokens_a_second(account));
  return std::nullopt;
}

}  // namespace

std::optional<msg::Ending> Quotas::claim(const msg::Enqueue& request, double expected_answer, Time now) {
  const std::uint64_t room = request.attempt().request();
  if (!request.has_tenant() || claims_.contains(room)) return std::nullopt;
  const msg::Tenant& tenant = request.tenant();
  Account& account = accounts_[tenant.name()];
  spend(account, 0, now);
  account.set_tenant(tenant.name());
  account.set_tokens_per_minute(tenant.tokens_per_minute());
  const std::int64_t tokens = std::min(request.prompt_tokens() + static_cast<std::int64_t>(expected_answer),
                                       tenant.tokens_per_minute());
  if (auto refusal = request.has_started() ? std::nullopt : refusal_by_quota(request, account, tokens))
    return refusal;
  spend(account, tokens, now);
  account.set_requests(account.requests() + 1);
  msg::QuotasState::Claim& claim = claims_[room];
  claim.set_room(room);
  claim.set_tenant(tenant.name());
  claim.set_tokens(tokens);
  return std::nullopt;
}

void Quotas::settle(const msg::Withdraw& withdraw, Time now) {
  if (!withdraw.has_used_tokens()) return;
  const auto claim = claims_.extract(withdraw.attempt().request());
  if (!claim) return;
  Account& account = accounts_.at(claim.mapped().tenant());
  spend(account, withdraw.used_tokens() - claim.mapped().tokens(), now);
  account.set_requests(account.requests() - 1);
}

// The refused request's own claim is about to be given back.
void Quotas::add_limits(const msg::Enqueue& request, Time now, msg::Ending& refusal) const {
  const msg::Tenant& tenant = request.tenant();
  if (tenant.tokens_per_minute() == 0 && tenant.max_running_requests() == 0) return;
  const Account& account = accounts_.at(tenant.name());
  const auto own = claims_.find(request.attempt().request());
  const bool has_claim = own != claims_.end();
  const double spent =
      std::max(spent_at(account, now) - static_cast<double>(has_claim ? own->second.tokens() : 0), 0.0);
  msg::RateLimits& limits = *refusal.mutable_rate_limits();
  limits.set_requests(tenant.max_running_requests());
  limits.set_remaining_requests(std::max(limits.requests() - account.requests() + (has_claim ? 1 : 0), 0));
  limits.set_tokens(account.tokens_per_minute());
  limits.set_remaining_tokens(std::max<std::int64_t>(limits.tokens() - static_cast<std::int64_t>(spent), 0));
  if (spent > 0) limits.set_tokens_reset_in(from_seconds(spent / tokens_a_second(account)).count());
}

std::set<std::uint64_t> Quotas::rooms() const {
  std::set<std::uint64_t> rooms;
  for (const auto& [room, claim] : claims_) rooms.insert(room);
  return rooms;
}

msg::QuotasState Quotas::snapshot() const {
  msg::QuotasState state;
  for (const auto& [name, account] : accounts_) *state.add_accounts() = account;
  for (const auto& [room, claim] : claims_) *state.add_claims() = claim;
  return state;
}

void Quotas::restore(const msg::QuotasState& state) {
  for (const Account& account : state.accounts()) accounts_[account.tenant()] = account;
  for (const msg::QuotasState::Claim& claim : state.claims()) claims_[claim.room()] = claim;
}

}  // namespace baton::actors
