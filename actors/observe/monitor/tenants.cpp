// Also has the findings that name tenants.
#include "actors/observe/monitor/tenants.hpp"

#include <fmt/format.h>

#include "actors/observe/monitor/examination.hpp"

namespace baton::monitor {
namespace {

using TenantCounts = msg::TenantUsage::Counts;

void add_lately(const Surveyed& gateway, const msg::TenantUsage& usage, TenantCounts& lately) {
  const auto first = std::ranges::find_if(usage.history(), [&](const auto& earlier) {
    return seconds_since(gateway, earlier.at()) <= window_seconds;
  });
  if (first == usage.history().end()) return;
  add_fields(usage.counts(), lately);
  add_fields(first->counts(), lately, -1);
}

bool is_held_back(const TenantView& tenant) {
  return tenant.lately.refused() > 0 || tenant.lately.preemptions() > 0 ||
         tenant.oldest_queued_seconds >= long_wait_seconds;
}

std::string describe_holding_back(const TenantView& tenant) {
  const TenantCounts& lately = tenant.lately;
  std::string text = fmt::format("{} of {} requests were refused and {} preempted", lately.refused(),
                                 std::max(lately.received(), lately.refused()), lately.preemptions());
  if (tenant.queued > 0)
    text +=
        fmt::format(", and {} wait, the oldest for {:.1f} s", tenant.queued, tenant.oldest_queued_seconds);
  return text;
}

bool is_overloaded(const Examination& exam) {
  constexpr std::array shortages{"prefill_overload", "decode_pages", "decode_slots", "gateway_overload",
                                 "front_memory"};
  return exam.lately(&Counts::displacements) > 0 ||
         std::ranges::any_of(exam.findings, [&](const Finding& finding) {
           return std::ranges::count(shortages, finding.cause) > 0;
         });
}

}  // namespace

std::map<std::string, TenantView> tenants_in(const msg::Survey& survey, const Surveyed& gateways) {
  std::map<std::string, TenantView> tenants;
  for (const msg::Tenant& tenant : node_vitals(survey).tenants()) tenants[tenant.name()].configured = tenant;
  for (const msg::TenantUsage& usage : vitals_of(gateways).requests().tenants()) {
    tenants[usage.name()].usage = usage;
    tenants[usage.name()].usage.clear_history();
  }
  for (const Surveyed* gateway : all_with(survey, msg::Vitals::kRequests)) {
    for (const msg::TenantUsage& usage : vitals_of(*gateway).requests().tenants())
      add_lately(*gateway, usage, tenants[usage.name()].lately);
  }
  for (const auto& share : vitals_of(one_with(survey, msg::Vitals::kQueue)).queue().shares())
    tenants[share.tenant()].share = share;
  for (const auto& request : vitals_of(gateways).requests().live()) {
    if (request.tenant().empty()) continue;
    TenantView& tenant = tenants[request.tenant()];
    const bool is_queued = request.stage() == msg::STAGE_QUEUED || request.stage() == msg::STAGE_LOOKING_UP;
    (is_queued ? tenant.queued : tenant.running) += 1;
    if (is_queued)
      tenant.oldest_queued_seconds =
          std::max(tenant.oldest_queued_seconds, seconds_since(gateways, request.since()));
  }
  return tenants;
}

// A tenant within its share is served first, so the one that is turned away most for its weight is the one
// that asks for most beyond its share.
void find_flooding_tenant(Examination& exam) {
  if (!is_overloaded(exam)) return;
  std::map<std::string, TenantView> tenants = tenants_in(exam.survey, exam.gateway);
  std::erase_if(tenants, [](const auto& each) { return !is_held_back(each.second); });
  if (tenants.empty()) return;
  const auto flood = tenants.extract(std::ranges::max_element(tenants, {}, [](const auto& each) {
    const TenantView& tenant = each.second;
    const auto unmet =
        static_cast<double>(tenant.lately.refused() + tenant.lately.preemptions() + tenant.queued);
    return unmet / (tenant.configured.weight() > 0 ? tenant.configured.weight() : 1);
  }));
  std::vector<std::string> names{flood.key()};
  std::vector<std::string> others;
  for (const auto& [name, tenant] : tenants) {
    names.push_back(name);
    others.push_back(fmt::format("{} ({})", name, describe_holding_back(tenant)));
  }
  exam.findings.push_back(
      {"tenant_flood", std::move(names),
       fmt::format("Tenant {} is flooding, and is held back: in the last {} s, {}. It holds {:.0f}% of "
                   "decode, and its share is {:.0f}%. {}",
                   flood.key(), window_seconds, describe_holding_back(flood.mapped()),
                   100 * flood.mapped().share.held(), 100 * flood.mapped().share.fair(),
                   others.empty() ? "No other tenant is held back."
                                  : fmt::format("Also held back: {}.", fmt::join(others, "; "))),
       "Each tenant still gets its share. Have this one send less, raise its weight, or add capacity."});
}

void find_limited_tenants(Examination& exam) {
  std::vector<std::string> names;
  std::vector<std::string> evidence;
  for (const auto& [name, tenant] : tenants_in(exam.survey, exam.gateway)) {
    if (tenant.lately.rate_limited() == 0) continue;
    names.push_back(name);
    evidence.push_back(fmt::format("{} requests were refused, the last since {}",
                                   tenant.lately.rate_limited(), tenant.usage.limit_reason()));
  }
  if (names.empty()) return;
  exam.findings.push_back(
      {"tenant_limit", std::move(names),
       fmt::format("Held back by a tenant's own limit: in the last {} s, {}.", window_seconds,
                   fmt::join(evidence, "; ")),
       "If the tenant should have more, raise that limit in its [[tenant]] table, and reload."});
}

}  // namespace baton::monitor
