// The requests ahead of some place in the admission queue. From their number and their predicted time it
// tells whether one more may wait there, and if not, what to tell its client.
#pragma once

#include <cstdint>
#include <optional>

#include "actors/front/admission/forecast.hpp"
#include "config/config.hpp"
#include "messages/request.pb.h"

namespace baton::actors {

// Under either kind of pressure the queue is kept short.
enum class Pressure : std::uint8_t {
  none,
  shedding,       // Requests are being turned away anyway, so a long queue would add only delay.
  clients_leave,  // A long queue would also spend prefill on clients that are about to hang up.
};

class QueueAhead {
 public:
  QueueAhead(const config::Admission& limits, Forecast forecast, Pressure pressure);

  static Duration short_wait(const config::Admission& limits) { return Duration(limits.max_wait) / 5; }

  void add(Need need, bool resumed);
  Duration wait_for(Need need) const { return forecast_.wait_for(need); }

  std::optional<msg::Ending> refusal_by_wait(Need need) const;
  // For a request that cannot start at once.
  std::optional<msg::Ending> refusal_by_size(Need need) const;

  // Notes in the gate the shortest prompt that would be refused, if any would.
  void close_gate_if_long(msg::Gate& gate) const;

 private:
  const config::Admission& limits_;
  Forecast forecast_;
  Pressure pressure_;
  int requests_ = 0;
  std::int64_t tokens_ = 0;
};

// The value of a Retry-After header: the wait rounded up to whole seconds, and at least one.
Duration retry_after(Duration wait);

}  // namespace baton::actors
