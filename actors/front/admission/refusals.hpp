// Decides which requests the admission queue refuses, and tells their rooms why.
//
// A request gets 429 if the queue is full or would take too long, and 503 if no group can serve it in time.
// While requests are being refused, the queue is kept short. That is called shedding.
#pragma once

#include <optional>

#include "actors/front/admission/queue_ahead.hpp"
#include "actors/front/admission/waiting.hpp"

namespace baton::actors {

class Refusals {
 public:
  // The references are to the admission queue's own members.
  Refusals(const config::Admission& limits, Duration max_pause, const GroupRegistry& registry,
           WaitingRequests& waiting)
      : limits_(limits), max_pause_(max_pause), registry_(registry), waiting_(waiting) {}

  // For a request that is not in the queue yet. False if it may join.
  bool refuse_on_arrival(Context& context, const WaitingRequest& entry);

  // These three remove from the queue the requests that they refuse.

  // Refuses from the back until the queue is within its size: the newcomer, unless it has a higher priority.
  void refuse_overflow(Context& context);
  // A request that can no longer start in time hears so now, and not when its time is up.
  void refuse_late(Context& context, const msg::Gate& gate_limits);
  // For while no group can serve. Refuses the requests that will time out before one is back.
  void refuse_while_unavailable(Context& context);

  // Learns how long answers are, and whether clients are giving up.
  void note_withdrawal(const msg::Withdraw& withdraw, Time now);

  // Adds to the gate whether the cluster serves, and which prompts the gateway should refuse by itself.
  void update_gate(msg::Gate& gate, Time now);

  // They use their own fields of the admission queue's snapshot.
  void save(msg::AdmissionState& state) const;
  void restore(const msg::AdmissionState& state);

 private:
  void send(Context& context, const WaitingRequest& entry, const msg::Ending& ending);
  WaitingRequests::iterator remove(Context& context, WaitingRequests::iterator entry,
                                   const msg::Ending& ending);

  std::optional<msg::Ending> refusal_on_arrival(const WaitingRequest& entry, Time now) const;
  // Nothing if some groups can serve now, or should be able to by `time`.
  std::optional<msg::Ending> unavailable_until(Time time, Time now) const;
  msg::Ending unavailable(Time now) const;

  QueueAhead empty_queue(Time now) const;
  QueueAhead queue_ahead_of(const msg::Enqueue& request, Time now) const;
  void keep_shedding(Time now);
  Pressure pressure(Time now) const;

  const config::Admission& limits_;
  Duration max_pause_;
  const GroupRegistry& registry_;
  WaitingRequests& waiting_;
  double typical_answer_ = 128;  // In tokens: a moving average, for the forecast.
  Time shedding_until_{};
  Time clients_leave_until_{};
  std::optional<Time> unserved_since_;
};

}  // namespace baton::actors
