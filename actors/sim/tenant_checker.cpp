#include "actors/sim/tenant_checker.hpp"

#include <algorithm>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/promise.hpp"
#include "messages/page_key.hpp"

namespace baton::sim {

TenantChecker::TenantChecker(World& world, const Scenario& scenario)
    : clock_(world.clock()), scenario_(scenario) {
  if (!scenario.tenants.empty()) world.observe(*this);
}

void TenantChecker::on_message(const msg::Address& from, const msg::Address& to, const Message& message) {
  sender_ = &from;
  using Watched = Accepts<msg::Submit, msg::Admitted, msg::Progress, msg::Preempted, msg::Withdraw>;
  Watched::dispatch(message, [&](const auto& typed) { on(to, typed); });
}

// Every further key of a request follows from its first.
void TenantChecker::on(const msg::Address& to, const msg::Submit& submit) {
  if (!submit.has_tenant() || !to.path().starts_with("front/room/")) return;
  const http::Tenant& tenant =
      *std::ranges::find(scenario_.tenants, submit.tenant().name(), &http::Tenant::name);
  demand(submit.priority() <= tenant.max_priority, "{} got a priority above its ceiling", tenant.name);
  if (!submit.keys().empty()) {
    const auto known =
        scopes_.try_emplace(submit.keys().substr(0, sizeof(msg::PageKey)), tenant.cache_scope).first;
    demand(known->second == tenant.cache_scope, "{} can hit another tenant's pages", tenant.name);
  }
  const bool is_new = submit.attempts() == 0 && !submit.has_started();
  rooms_[{tag_of_coordinator(to.process()), submit.room()}] = {&tenant, is_new ? submit.prompt().count() : 0,
                                                               is_new};
}

void TenantChecker::on(const msg::Address&, const msg::Admitted& admitted) {
  const auto found = rooms_.find({admitted.attempt().front(), admitted.attempt().request()});
  if (found == rooms_.end()) return;
  found->second.is_running = true;
  found->second.admitted_at = clock_.now();
  const http::Tenant& tenant = *found->second.tenant;
  if (tenant.max_running_requests == 0) return;
  const auto running = std::ranges::count_if(rooms_, [&](const auto& each) {
    const auto& [key, room] = each;
    return key.first == admitted.attempt().front() && room.tenant == &tenant && room.is_new &&
           room.is_running;
  });
  demand(running <= tenant.max_running_requests, "{} runs {} requests, which is past its limit", tenant.name,
         running);
}

void TenantChecker::on(const msg::Address&, const msg::Progress& progress) {
  if (progress.stage() != msg::STAGE_PREFILLING) return;
  const auto found = rooms_.find({tag_of_coordinator(sender_->process()), progress.room()});
  if (found == rooms_.end() || found->second.tenant->tokens_per_minute == 0) return;
  const http::Tenant& tenant = *found->second.tenant;
  const std::int64_t tokens = prompt_tokens_[{found->first.first, tenant.name}] +=
      std::exchange(found->second.prompt_tokens, 0);
  const double allowed = static_cast<double>(tenant.tokens_per_minute) * (1 + in_seconds(clock_.now()) / 60);
  demand(static_cast<double>(tokens) <= allowed, "{} had {} tokens prefilled, which is past its rate",
         tenant.name, tokens);
}

void TenantChecker::on(const msg::Address&, const msg::Withdraw& withdraw) {
  const auto found = rooms_.find({withdraw.attempt().front(), withdraw.attempt().request()});
  if (found == rooms_.end()) return;
  if (const std::optional<Time> since = std::exchange(found->second.admitted_at, std::nullopt))
    slot_seconds_[found->second.tenant->name] += in_seconds(clock_.now() - *since);
  if (withdraw.has_used_tokens()) rooms_.erase(found);
}

}  // namespace baton::sim
