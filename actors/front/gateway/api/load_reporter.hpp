// Tells the cluster what the gateway's edge holds and has answered, for `why` and the metrics.
#pragma once

#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

// Lives on the I/O thread.
class LoadReporter {
 public:
  explicit LoadReporter(const Services& services) : services_(services) {}

  // The route's name must be a constant, so that no client chooses a metric's label.
  void count_response(std::string_view route, int status) { responses_[{route, status}] += 1; }
  void set_reading(StageLoad reading) { reading_ = reading; }

  // Reports nothing if nothing has changed, so an idle front records nothing.
  void report() {
    GatewayLoad load{.memory_bytes = services_.budget->used(),
                     .memory_limit = services_.budget->limit(),
                     .responses = responses_};
    if (reading_.requests > 0) load.stages[Stage::reading] = reading_;
    services_.workers.add_load(load);
    if (load == reported_) return;
    reported_ = std::move(load);
    services_.cluster.report_load(reported_);
  }

 private:
  const Services& services_;
  decltype(GatewayLoad::responses) responses_;
  StageLoad reading_;
  GatewayLoad reported_;
};

}  // namespace baton::http
