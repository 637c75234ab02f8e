#include "actors/observe/monitor/gateways.hpp"

#include <set>

namespace baton::monitor {
namespace {

using msg::RequestVitals;
using GatewayCounts = RequestVitals::Counts;

void add_each(const google::protobuf::RepeatedField<std::int64_t>& more,
              google::protobuf::RepeatedField<std::int64_t>& sums) {
  sums.Resize(std::max(sums.size(), more.size()), 0);
  for (int index = 0; index < more.size(); ++index) sums[index] += more[index];
}

void add_histogram(const msg::Histogram& more, msg::Histogram& sum) {
  add_each(more.counts(), *sum.mutable_counts());
  sum.set_sum(sum.sum() + more.sum());
}

// Adds all that only grows.
void add_counters(const RequestVitals& more, RequestVitals& sum) {
  add_fields(more.counts(), *sum.mutable_counts());
  add_each(more.endings(), *sum.mutable_endings());
  add_histogram(more.queue_wait(), *sum.mutable_queue_wait());
  add_histogram(more.first_token(), *sum.mutable_first_token());
  add_histogram(more.inter_token(), *sum.mutable_inter_token());
  add_histogram(more.handoff(), *sum.mutable_handoff());
  add_histogram(more.duration(), *sum.mutable_duration());
  for (const msg::TenantUsage& usage : more.tenants()) {
    const auto known = std::ranges::find(*sum.mutable_tenants(), usage.name(), &msg::TenantUsage::name);
    msg::TenantUsage& total = known == sum.tenants().end() ? *sum.add_tenants() : *known;
    total.set_name(usage.name());
    add_fields(usage.counts(), *total.mutable_counts());
    add_histogram(usage.first_token(), *total.mutable_first_token());
    if (!usage.limit_reason().empty()) total.set_limit_reason(usage.limit_reason());
  }
  auto& all = *sum.mutable_gateway()->mutable_responses();
  for (const msg::GatewayLoad::Responses& responses : more.gateway().responses()) {
    const auto alike = std::ranges::find_if(all, [&](const auto& each) {
      return each.route() == responses.route() && each.status() == responses.status();
    });
    if (alike == all.end()) {
      *all.Add() = responses;
    } else {
      alike->set_count(alike->count() + responses.count());
    }
  }
}

// `shift` converts the times of `more`. The sum's load is as of `sum.gateway_at()`.
void add_present(const RequestVitals& more, std::int64_t shift, RequestVitals& sum) {
  for (RequestVitals::Request request : more.live()) {
    request.set_arrived_at(request.arrived_at() + shift);
    request.set_since(request.since() + shift);
    if (request.has_last_token_at()) request.set_last_token_at(request.last_token_at() + shift);
    *sum.add_live() = std::move(request);
  }
  msg::GatewayLoad& load = *sum.mutable_gateway();
  load.set_memory_bytes(load.memory_bytes() + more.gateway().memory_bytes());
  load.set_memory_limit(load.memory_limit() + more.gateway().memory_limit());
  for (const msg::GatewayLoad::Wait& wait : more.gateway().waits()) {
    const auto known = std::ranges::find(*load.mutable_waits(), wait.stage(), &msg::GatewayLoad::Wait::stage);
    msg::GatewayLoad::Wait& all = known == load.waits().end() ? *load.add_waits() : *known;
    all.set_stage(wait.stage());
    all.set_requests(all.requests() + wait.requests());
    all.set_longest(std::max(all.longest(), wait.longest() + sum.gateway_at() - more.gateway_at() - shift));
  }
}

// Each description of "the last" trouble of some kind comes from the gateway that has had the most of it
// lately.
void choose_descriptions(const std::vector<const Surveyed*>& gateways, RequestVitals& sum) {
  const auto most = [&](auto count) -> const RequestVitals& {
    const auto lately = [&](const Surveyed* gateway) {
      return std::pair(RecentCounts(*gateway, 10)(count), RecentCounts(*gateway, 60)(count));
    };
    return vitals_of(*std::ranges::max(gateways, {}, lately)).requests();
  };
  *sum.mutable_slow_handoff_groups() = most(&GatewayCounts::handoff_seconds).slow_handoff_groups();
  *sum.mutable_failed_handoff_groups() = most(&GatewayCounts::failed_handoffs).failed_handoff_groups();
  sum.set_overflowed_on(most(&GatewayCounts::overflows).overflowed_on());
  sum.set_gateway_refusal(most(&GatewayCounts::refused_by_gateway).gateway_refusal());
  sum.set_memory_refusal(most(&GatewayCounts::refused_for_memory).memory_refusal());
  sum.set_queue_refusal(most(&GatewayCounts::refused).queue_refusal());
  sum.set_unserved_reason(most(&GatewayCounts::unserved).unserved_reason());
  sum.set_gave_up_in(most(&GatewayCounts::gave_up_late).gave_up_in());
}

// The sum of the counts at each whole second before `now`, for a minute.
void add_history(const std::vector<const Surveyed*>& gateways, std::int64_t now, RequestVitals& sum) {
  for (int seconds = 60; seconds > 0; --seconds) {
    RequestVitals::Earlier& earlier = *sum.add_history();
    earlier.set_at(now - actors::Duration(std::chrono::seconds(seconds)).count());
    for (const Surveyed* gateway : gateways)
      add_fields(RecentCounts(*gateway, seconds).before(), *earlier.mutable_counts());
  }
}

}  // namespace

void add_fields(const actors::Message& more, actors::Message& sum, int sign) {
  const auto& reflection = *sum.GetReflection();
  for (int index = 0; index < sum.GetDescriptor()->field_count(); ++index) {
    const auto* field = sum.GetDescriptor()->field(index);
    if (field->cpp_type() == google::protobuf::FieldDescriptor::CPPTYPE_DOUBLE) {
      reflection.SetDouble(&sum, field,
                           reflection.GetDouble(sum, field) + sign * reflection.GetDouble(more, field));
    } else {
      reflection.SetInt64(&sum, field,
                          reflection.GetInt64(sum, field) + sign * reflection.GetInt64(more, field));
    }
  }
}

Surveyed all_gateways(const msg::Survey& survey) {
  const std::vector<const Surveyed*> gateways = all_with(survey, msg::Vitals::kRequests);
  if (gateways.size() < 2) return one_with(survey, msg::Vitals::kRequests);
  Surveyed all;
  const std::int64_t now = gateways.front()->traffic().now();
  all.mutable_traffic()->set_now(now);
  RequestVitals& sum = *all.mutable_summary()->mutable_vitals()->mutable_requests();
  sum.set_gateway_at(now);
  for (const Surveyed* gateway : gateways) {
    add_counters(vitals_of(*gateway).requests(), sum);
    add_present(vitals_of(*gateway).requests(), now - gateway->traffic().now(), sum);
  }
  std::sort(sum.mutable_live()->pointer_begin(), sum.mutable_live()->pointer_end(),
            [](const auto* left, const auto* right) { return left->arrived_at() < right->arrived_at(); });
  choose_descriptions(gateways, sum);
  add_history(gateways, now, sum);
  return all;
}

msg::RecheckVitals all_rechecks(const msg::Survey& survey) {
  msg::RecheckVitals sum;
  for (const Surveyed* rechecker : all_with(survey, msg::Vitals::kRechecks)) {
    const msg::RecheckVitals& more = vitals_of(*rechecker).rechecks();
    sum.set_passed(sum.passed() + more.passed());
    sum.set_differed(sum.differed() + more.differed());
    sum.set_skipped(sum.skipped() + more.skipped());
    sum.set_waiting(sum.waiting() + more.waiting());
  }
  return sum;
}

Surveyed GatewayTotals::of(const msg::Survey& survey) {
  std::set<std::string> present;
  for (const Surveyed* gateway : all_with(survey, msg::Vitals::kRequests)) {
    const msg::Process& process = gateway->child().address().process();
    Seen& seen = latest_[process.node()];
    if (seen.process != process) add_counters(seen.counters, replaced_);
    seen = {process};
    add_counters(vitals_of(*gateway).requests(), seen.counters);
    present.insert(process.node());
  }
  Surveyed all = all_gateways(survey);
  if (!all.has_summary()) return all;
  RequestVitals gone = replaced_;
  for (const auto& [node, seen] : latest_) {
    if (!present.contains(node)) add_counters(seen.counters, gone);
  }
  RequestVitals& sum = *all.mutable_summary()->mutable_vitals()->mutable_requests();
  add_counters(gone, sum);
  for (RequestVitals::Earlier& earlier : *sum.mutable_history())
    add_fields(gone.counts(), *earlier.mutable_counts());
  return all;
}

}  // namespace baton::monitor
