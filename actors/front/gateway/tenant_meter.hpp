// Counts each tenant's requests and tokens for the meter. A request with no tenant is not counted here.
#pragma once

#include <map>
#include <string>

#include "actors/front/gateway/histogram.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/time.hpp"

namespace baton::actors {

class TenantMeter {
 public:
  void note_arrival(const std::string& tenant, Time now) {
    if (Counts* total = counts(tenant, now)) total->set_received(total->received() + 1);
  }

  void note_preemption(const std::string& tenant, Time now) {
    if (Counts* total = counts(tenant, now)) total->set_preemptions(total->preemptions() + 1);
  }

  void note_token(const std::string& tenant, Time now) {
    if (Counts* total = counts(tenant, now)) total->set_output_tokens(total->output_tokens() + 1);
  }

  void note_first_token(const std::string& tenant, const msg::CacheHits& hits, double seconds, Time now) {
    Counts* total = counts(tenant, now);
    if (total == nullptr) return;
    total->set_prompt_tokens(total->prompt_tokens() + hits.prompt());
    total->set_cached_tokens(total->cached_tokens() + cached_tokens_in(hits));
    observe(*usage_.at(tenant).mutable_first_token(), seconds);
  }

  void note_ending(const std::string& tenant, msg::Cause cause, const std::string& reason, Time now) {
    Counts* total = counts(tenant, now);
    if (total == nullptr) return;
    if (cause == msg::CAUSE_OVERLOADED) total->set_refused(total->refused() + 1);
    if (cause != msg::CAUSE_RATE_LIMITED) return;
    total->set_rate_limited(total->rate_limited() + 1);
    usage_.at(tenant).set_limit_reason(reason);
  }

  void save(msg::RequestVitals& vitals) const {
    for (const auto& [name, usage] : usage_) *vitals.add_tenants() = usage;
  }

  void restore(const msg::RequestVitals& vitals) {
    for (const msg::TenantUsage& usage : vitals.tenants()) usage_[usage.name()] = usage;
  }

 private:
  using Counts = msg::TenantUsage::Counts;

  static constexpr int history_seconds = 10;

  Counts* counts(const std::string& tenant, Time now) {
    if (tenant.empty()) return nullptr;
    msg::TenantUsage& usage = usage_[tenant];
    auto& history = *usage.mutable_history();
    if (history.empty()) usage.set_name(tenant);
    if (history.empty() || now - Time(history.rbegin()->at()) >= std::chrono::seconds(1)) {
      if (history.size() == history_seconds) history.erase(history.begin());
      auto& earlier = *history.Add();
      earlier.set_at(now.count());
      *earlier.mutable_counts() = usage.counts();
    }
    return usage.mutable_counts();
  }

  std::map<std::string, msg::TenantUsage> usage_;
};

}  // namespace baton::actors
