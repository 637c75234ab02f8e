// Keeps the memory of one request's answers within the budget.
//
// A client that reads more slowly than its tokens come has its answers paused, and is dropped once they have
// been paused for too long in all. A response that is not streamed cannot be paused, and fails if it outgrows
// the budget.
#pragma once

#include <chrono>
#include <optional>

#include "actors/front/gateway/api/responder.hpp"
#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

class FlowControl {
 public:
  FlowControl(const Services& services, Batch& batch, Responder& responder)
      : limits_(services.settings.limits), batch_(batch), responder_(responder), lease_(services.budget) {}

  // Call this whenever tokens have come or gone, and on each tick.
  void update();

 private:
  using Clock = std::chrono::steady_clock;

  void fail(Ending ending, CancelCause cause);
  void set_paused(bool is_paused);

  const Limits& limits_;
  Batch& batch_;
  Responder& responder_;
  MemoryLease lease_;
  std::optional<Clock::time_point> paused_since_;
  Clock::duration paused_before_{};
};

}  // namespace baton::http
