#include "actors/front/gateway/api/screening.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::http {
namespace {

// The rate takes about a quarter of the I/O thread's time, and a second's worth may come at once. A body's
// cost is capped, so that a few clients which announce huge bodies and send nothing do not use it all.
bool take_time_to_read(std::size_t bytes, double share, std::chrono::steady_clock::time_point& reads_until) {
  constexpr double bytes_a_second = 256 << 20;
  const std::chrono::duration<double> cost(
      std::min(std::min<double>(bytes, 4 << 20) / (share * bytes_a_second), 1.0));
  const auto now = std::chrono::steady_clock::now();
  const auto until = std::max(reads_until, now) + std::chrono::floor<Microseconds>(cost);
  if (until > now + std::chrono::seconds(1)) return false;
  reads_until = until;
  return true;
}

}  // namespace

Screened Screening::screen(const RequestHead& head, Caller caller) {
  Account& account = account_of(caller.tenant);
  require_time(caller.tenant, head.content_length, account);
  if (caller.tenant.name.empty()) return {std::move(caller)};
  if (!caller.is_admin) require_connection(caller.tenant, account);
  caller.budget = account.budget;
  return {std::move(caller), account.seat};
}

Screening::Account& Screening::account_of(const Tenant& tenant) {
  Account& account = accounts_[tenant.name];
  if (!account.seat) account = {std::make_shared<MemoryBudget>(services_.budget), std::make_shared<char>()};
  account.budget->set_share(tenant.share);
  return account;
}

// The refusal closes the connection.
void Screening::require_connection(const Tenant& tenant, const Account& account) const {
  const double crowded = 0.75 * static_cast<double>(services_.settings.limits.connections);
  if (account.connections() <= tenant.share * crowded) return;
  double in_use = 0;
  for (const auto& [name, each] : accounts_) in_use += each.connections();
  if (in_use >= crowded)
    throw overloaded(
        fmt::format("few of max_connections are left, and tenant {} has its share", tenant.name));
}

void Screening::require_time(const Tenant& tenant, std::size_t bytes, Account& account) {
  // A small body costs less to read than its client's next connection would.
  if (bytes <= small_body_bytes) return;
  // Only reading a body tells whether it is a known one, which has a lane of its own.
  const Lane lane = lane_for_body(bytes);
  const auto refusal = services_.workers.refusal(lane, for_tenant(work_for_body(bytes), tenant));
  if (refusal && services_.budget->used() > services_.budget->limit() / 2) throw ApiError(*refusal);
  if (!refusal && lane != Lane::long_bodies) return;
  const bool is_in_share =
      !tenant.name.empty() && take_time_to_read(bytes, tenant.share, account.reads_until);
  if (take_time_to_read(bytes, 1, reads_until_) || is_in_share) return;
  throw refusal ? ApiError(*refusal)
                : overloaded("large bodies are arriving faster than the front reads them");
}

}  // namespace baton::http
