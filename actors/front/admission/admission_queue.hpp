// The only place where a request waits for capacity, and it holds no pages here.
//
// A request is refused on arrival if the queue is full or its predicted wait is too long. Otherwise it is
// released, with its groups, once prefill and decode both have room for it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "actors/front/admission/group_registry.hpp"
#include "actors/front/admission/queue_ahead.hpp"
#include "actors/front/admission/reuse.hpp"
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

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Enqueue& request);
  void on(Context& context, const msg::Withdraw& withdraw);
  void on(Context& context, const msg::Cleared& cleared);
  void on(Context& context, const msg::GroupUp& up);
  void on(Context& context, const msg::GroupLoad& load);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GroupLeaving& leaving);
  void on(Context& context, const msg::Settings& settings);
  void on(Context& context, const msg::Alarm& alarm);

  msg::AdmissionState snapshot() const;
  void restore(const msg::AdmissionState& state);
  msg::Summary summary() const;

 private:
  using Entry = msg::AdmissionState::Waiting;
  using Waiting = std::vector<Entry>;

  Entry entry_for(const msg::Enqueue& request) const;
  void release(Context& context);
  Constraints constraints_of(const msg::Enqueue& request, Time now) const;
  void admit(Context& context, const msg::Enqueue& request, const Selection& selection);
  Waiting::iterator refuse(Context& context, Waiting::iterator entry, const msg::Ending& ending);
  void refuse_overflow(Context& context);
  void refuse_the_late(Context& context);
  void refuse_the_stranded(Context& context);
  void publish(Context& context);

  void drop_group(Context& context, const msg::GroupDown& down);
  void vacate_the_leaving(Context& context);
  void move_requests_off(Context& context, const msg::Group& group) const;
  bool is_needed(const msg::Group& group) const;
  bool is_too_large(const Entry& entry) const;

  QueueAhead empty_queue(Time now) const;
  QueueAhead queue_ahead_of(const msg::Enqueue& request, Time now) const;
  std::optional<msg::Ending> refusal_on_arrival(const Entry& entry, Time now) const;
  // Nothing if some groups can serve now, or should be able to by `time`.
  std::optional<msg::Ending> unavailable_until(Time time, Time now) const;
  msg::Ending unavailable(Time now) const;
  msg::Gate gate(Time now) const;
  void note_bottleneck(const msg::Enqueue& request);
  void keep_shedding(Time now);
  Pressure pressure(Time now) const;

  config::Admission limits_;
  Duration max_pause_;
  GroupRegistry registry_;
  msg::Gate gate_limits_;  // They follow from the ledger.
  CacheMap caches_;
  Waiting waiting_;  // In the order of release.
  Grants grants_;
  std::optional<msg::Attempt> suspect_;  // Suspects run one at a time.
  double typical_answer_ = 128;
  Time shedding_until_{};
  Time clients_leave_until_{};
  std::optional<Time> unserved_since_;
  bool sweeping_ = false;  // The alarm is set.
  msg::Gate gate_;
  msg::Bottleneck bottleneck_{};
};

}  // namespace baton::actors
