// Decides which requests may not wait in the admission queue, and what their clients are told.
//
// A request gets 429 if the queue is full or would take too long, and 503 if no group can serve it in time.
// While requests are being refused, the queue is kept short. That is called shedding: see pressure.hpp.
#pragma once

#include <optional>
#include <vector>

#include "actors/front/admission/lending.hpp"
#include "actors/front/admission/pressure.hpp"
#include "actors/front/admission/queue_ahead.hpp"
#include "actors/front/admission/waiting.hpp"

namespace baton::actors {

struct Refusal {
  WaitingRequest entry;
  msg::Ending ending;
};

// The smallest request that could come next from this tenant.
WaitingRequest newcomer_of(const msg::Tenant& tenant);

class Refusals {
 public:
  // The references are to the admission queue's own members.
  Refusals(const config::Admission& limits, Duration max_pause, const GroupRegistry& registry,
           const Pressure& pressure, WaitingRequests& waiting)
      : limits_(limits), max_pause_(max_pause), registry_(registry), pressure_(pressure), waiting_(waiting) {}

  // For a request that is not in the queue yet. Nothing if it may join.
  std::optional<msg::Ending> refusal_on_arrival(const WaitingRequest& entry, Time now) const;

  // These three remove from the queue the requests that they return.

  // Refuses from the back until the queue is within its size: the newcomer, unless it has a higher priority.
  std::vector<Refusal> take_overflow(Time now);
  // A request that can no longer start in time hears so now, and not when its time is up.
  std::vector<Refusal> take_late(Time now, const msg::Gate& gate_limits);
  // For while no group can serve: the requests that will time out before one is back.
  std::vector<Refusal> take_while_unavailable(Time now);

  // Learns how long answers are.
  void note_withdrawal(const msg::Withdraw& withdraw);
  double typical_answer() const { return typical_answer_; }
  LendingTerms lending_terms(const WaitingRequest& entry, Time now) const;

  // Adds to the gate whether the cluster serves, which prompts the gateway should refuse by itself, and how
  // long they may wait there.
  void update_gate(msg::Gate& gate, bool has_tenants, Time now);
  // The length from which every prompt that misses the cache would be refused in the newcomer's place, if
  // any.
  std::optional<msg::Gate::ForTenant> gate_for(const WaitingRequest& newcomer, int max_prompt_tokens,
                                               Time now) const;

  // They use their own fields of the admission queue's snapshot.
  void save(msg::AdmissionState& state) const;
  void restore(const msg::AdmissionState& state);

 private:
  // Nothing if some groups can serve now, or should be able to by `time`.
  std::optional<msg::Ending> unavailable_until(Time time, Time now) const;
  msg::Ending unavailable(Time now) const;

  Duration allowed_wait(const WaitingRequest& entry, Time now) const;
  std::optional<msg::Ending> refusal_for_lateness(const WaitingRequest& entry, const QueueAhead& ahead,
                                                  Time now) const;
  bool has_filled_quickly(Time now) const;
  // These refer to `groups`.
  QueueAhead empty_queue(std::span<const Capacity> groups, Time now) const;
  QueueAhead queue_ahead_of(const WaitingRequest& entry, std::span<const Capacity> groups, Time now) const;

  const config::Admission& limits_;
  Duration max_pause_;
  const GroupRegistry& registry_;
  const Pressure& pressure_;
  WaitingRequests& waiting_;
  double typical_answer_ = 128;  // In tokens: a moving average, for the forecast.
  std::optional<Time> unserved_since_;
};

}  // namespace baton::actors
