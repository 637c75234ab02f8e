// The admission queue: the only place where a request waits for capacity. It holds no KV pages meanwhile.
//
// A request is admitted, with the groups that will serve it, once prefill and decode both have capacity for
// it. refusals.hpp decides which requests may not wait, lending.hpp finds some of those a decode group to
// prefill on, and draining.hpp moves requests off groups that go away. With tenants, shares.hpp orders the
// queue, displacement.hpp makes capacity for those below their share, and quotas.hpp has their own limits.
#pragma once

#include <optional>
#include <vector>

#include "actors/front/admission/cuts.hpp"
#include "actors/front/admission/draining.hpp"
#include "actors/front/admission/quotas.hpp"
#include "actors/front/admission/refusals.hpp"
#include "actors/front/admission/shares.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class AdmissionQueue {
 public:
  using Inbox = AdmissionInbox;

  AdmissionQueue(const std::vector<msg::GroupShape>& groups, const config::Admission& limits,
                 Duration max_pause);
  // Some members refer to others, so a copy would act on the original.
  AdmissionQueue(const AdmissionQueue&) = delete;
  AdmissionQueue& operator=(const AdmissionQueue&) = delete;

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Enqueue& request);
  void on(Context& context, const msg::Withdraw& withdraw);
  void on(Context& context, const msg::Cleared& cleared);
  void on(Context& context, const msg::PauseDecode& pause);
  void on(Context& context, const msg::TurnedAway& turned_away);
  void on(Context& context, const msg::GroupUp& up);
  void on(Context& context, const msg::GroupLoad& load);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GroupLeaving& leaving);
  void on(Context& context, const msg::Settings& settings);
  void on(Context& context, const msg::Blame& blame);
  void on(Context& context, const msg::Probe& probe);
  void on(Context& context, const msg::Alarm& alarm);

  msg::AdmissionState snapshot() const;
  void restore(const msg::AdmissionState& state);
  msg::Summary summary() const;

 private:
  void start_recheck(Context& context, const msg::Enqueue& request);
  void release(Context& context);
  Constraints constraints_of(const msg::Enqueue& request, Time now) const;
  std::vector<Option> options_of(const WaitingRequest& entry) const;
  void admit(Context& context, const WaitingRequest& entry, const Selection& selection,
             Duration max_token_gap = {});
  void turn_away(Context& context, const std::vector<Refusal>& refusals);
  bool lend_ahead_of(Context& context, const WaitingRequest& refused);
  bool lend_to(Context& context, const WaitingRequest& entry);
  void make_capacity(Context& context, const WaitingRequest& entry, std::span<const Option> options);
  bool preempt_paused(Context& context);
  void gate_tenants(Time now);
  bool is_gate_closed() const { return gate_.has_refusal() || !gate_.tenants().empty(); }
  void publish(Context& context);
  void note_bottleneck(std::span<const Option> options, Time now);

  config::Admission limits_;
  GroupRegistry registry_;
  msg::Gate gate_limits_;  // Kept equal to gate_limits_of(registry_).
  CacheMap caches_;
  WaitingRequests waiting_;
  Grants grants_;
  Pressure pressure_;
  Cuts cuts_;
  Refusals refusals_;
  Draining draining_;
  msg::Bottleneck bottleneck_{};
  Shares shares_;
  Quotas quotas_;
  google::protobuf::RepeatedPtrField<msg::Gate::ForTenant> tenant_gates_;
  Time next_gating_at_{};
  // A request that may have crashed a rank. Such requests run one at a time, so that a further crash tells
  // which of them is to blame.
  std::optional<msg::Attempt> suspect_;
  bool sweeping_ = false;  // The alarm is set.
  msg::Gate gate_;         // As the router last heard it.
  Time next_release_at_{};
};

}  // namespace baton::actors
