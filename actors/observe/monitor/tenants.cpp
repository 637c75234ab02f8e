// Also has the findings that name tenants.
#include "actors/observe/monitor/tenants.hpp"

#include <fmt/format.h>

#include <ranges>
#include <span>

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
                                 std::max({lately.received(), lately.refused(), std::int64_t{tenant.queued}}),
                                 lately.preemptions());
  if (tenant.queued > 0)
    text +=
        fmt::format(", and {} wait, the oldest for {:.1f} s", tenant.queued, tenant.oldest_queued_seconds);
  return text;
}

std::int64_t unmet_of(const TenantView& tenant) {
  return tenant.lately.refused() + tenant.lately.preemptions() + tenant.queued;
}

bool is_shortage(const Finding& finding) {
  constexpr std::array shortages{"prefill_overload", "decode_pages", "decode_slots", "gateway_overload",
                                 "front_memory"};
  return std::ranges::count(shortages, finding.cause) > 0;
}

using NamedTenant = std::pair<std::string, TenantView>;

// The one that is turned away most for its weight comes first.
std::vector<NamedTenant> held_back_in(const Examination& exam) {
  std::vector<NamedTenant> tenants;
  for (auto& [name, tenant] : tenants_in(exam.survey, exam.gateway)) {
    if (is_held_back(tenant)) tenants.emplace_back(name, std::move(tenant));
  }
  std::ranges::stable_sort(tenants, std::greater(), [](const NamedTenant& each) {
    const double weight = each.second.configured.weight();
    return static_cast<double>(unmet_of(each.second)) / (weight > 0 ? weight : 1);
  });
  return tenants;
}

constexpr std::size_t most_named = 3;

std::string list_of(std::span<const NamedTenant> tenants) {
  std::vector<std::string> parts;
  for (const auto& [name, tenant] : tenants.first(std::min(tenants.size(), most_named)))
    parts.push_back(fmt::format("{} ({})", name, describe_holding_back(tenant)));
  if (tenants.size() > most_named) parts.push_back(fmt::format("and {} more", tenants.size() - most_named));
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string describe_share(const TenantView& tenant) {
  if (tenant.share.held() == 0) return "";
  return fmt::format(" It holds {:.3g}% of decode, and its share is {:.3g}%.", 100 * tenant.share.held(),
                     100 * tenant.share.fair());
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
// that asks for most beyond its share. It floods only if a tenth of all that is turned away is its own.
void find_flooding_tenant(Examination& exam) {
  const auto shortage = std::ranges::find_if(exam.findings, is_shortage);
  if (shortage == exam.findings.end() && exam.lately(&Counts::displacements) == 0) return;
  const std::vector<NamedTenant> tenants = held_back_in(exam);
  if (tenants.empty()) return;
  std::int64_t unmet = 0;
  for (const auto& [name, tenant] : tenants) unmet += unmet_of(tenant);
  const auto& [flooder, flood] = tenants.front();
  if (10 * unmet_of(flood) < unmet) {
    if (shortage != exam.findings.end())
      shortage->what += fmt::format(" No one tenant causes this: {} are held back.", tenants.size());
    return;
  }
  std::vector<std::string> names;
  for (const auto& [name, tenant] : tenants | std::views::take(1 + most_named)) names.push_back(name);
  exam.findings.push_back(
      {"tenant_flood", std::move(names),
       fmt::format("Tenant {} is flooding, and is held back: in the last {} s, {}.{} {}", flooder,
                   window_seconds, describe_holding_back(flood), describe_share(flood),
                   tenants.size() == 1
                       ? "No other tenant is held back."
                       : fmt::format("Also held back: {}.", list_of(std::span(tenants).subspan(1)))),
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
