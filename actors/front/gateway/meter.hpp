// The meter counts and times requests as they pass through the gateway, so a stalled rank cannot hold up the
// metrics.
#pragma once

#include <map>

#include "actors/front/gateway/seen_prefixes.hpp"
#include "actors/front/gateway/tenant_meter.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// A hand-off should end moments after its prefill.
inline constexpr double slow_handoff_seconds = 1;

// A client that leaves sooner than this has not been kept waiting.
inline constexpr double late_give_up_seconds = 1;

class Meter {
 public:
  using Request = msg::RequestVitals::Request;

  explicit Meter(int page_tokens) : page_tokens_(page_tokens) {}

  void note(const msg::Submit& submit, Time now);
  void note(const msg::TurnedAway& turned_away, Time now);
  void note(const msg::GatewayLoad& load, Time now);
  void note(const msg::Progress& progress, Time now);
  void note_lost_room(msg::RequestId number, Time now);
  void note(const msg::Tokens& tokens, Time now);
  void note(const msg::Ended& ended, Time now);

  const std::map<msg::RequestId, Request>& live() const { return live_; }
  msg::RequestVitals vitals() const;

  msg::MeterState snapshot() const;
  void restore(const msg::MeterState& state);

 private:
  using Counts = msg::RequestVitals::Counts;

  Counts& counts(Time now);
  void finish_stage(const Request& request, Time now);
  void note_tokens(const msg::Token& first, int count, Time now);
  void note_admission(Request& request, Time now);
  void note_first_token(Request& request, const msg::CacheHits& hits, Time now);
  void count_ending(msg::Cause cause, msg::Shortage shortage, const std::string& reason, Time now);
  void count_give_up(double seconds, std::string place, Time now);

  int page_tokens_;
  std::map<msg::RequestId, Request> live_;
  SeenPrefixes seen_;
  TenantMeter tenants_;
  msg::RequestVitals vitals_;  // Without the live requests and the tenants.
};

}  // namespace baton::actors
