// The requests ahead of some place in the admission queue. From their number and their predicted time it
// tells whether one more may wait there, and if not, what to tell its client.
#pragma once

#include <cstdint>
#include <optional>

#include "actors/front/admission/forecast.hpp"
#include "config/config.hpp"
#include "messages/request.pb.h"

namespace baton::actors {

class QueueAhead {
 public:
  QueueAhead(const config::Admission& limits, Forecast forecast);

  void add(Need need, bool resumed);
  Duration wait_for(Need need) const { return forecast_.wait_for(need); }
  Duration prefill_time(Need need) const { return forecast_.prefill_time(need); }

  std::optional<msg::Ending> refusal_by_wait(Need need, Duration allowed) const;
  // For a request that cannot start at once.
  std::optional<msg::Ending> refusal_by_size(Need need) const;

 private:
  const config::Admission& limits_;
  Forecast forecast_;
  int requests_ = 0;
  std::int64_t tokens_ = 0;
};

// The value of a Retry-After header: the wait rounded up to whole seconds, and at least one.
Duration retry_after(Duration wait);

}  // namespace baton::actors
