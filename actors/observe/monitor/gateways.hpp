// Adds up the figures of a survey's gateways, so that `why`, the metrics and the status page see one gateway.
#pragma once

#include <map>

#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {

// For two messages of one type that has only counts.
void add_fields(const actors::Message& more, actors::Message& sum, int sign = 1);

// Its times are on the clock of the first gateway. An empty entry if no gateway answered.
Surveyed all_gateways(const msg::Survey& survey);
// The counts of all their recheckers.
msg::RecheckVitals all_rechecks(const msg::Survey& survey);

// Remembers the counters of gateways that no longer answer. Without them, a sum would fall whenever one
// gateway restarts, and Prometheus would take all that is left for new traffic.
class GatewayTotals {
 public:
  // As all_gateways().
  Surveyed of(const msg::Survey& survey);

 private:
  struct Seen {
    msg::Process process;
    msg::RequestVitals counters;
  };

  std::map<std::string, Seen> latest_;  // By node.
  msg::RequestVitals replaced_;
};

}  // namespace baton::monitor
