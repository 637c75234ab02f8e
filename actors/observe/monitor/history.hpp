// The last hour, for the status page: throughput, refusals, TTFT, and the causes that `why` gave.
#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <string>

#include "actors/observe/monitor/gateways.hpp"

namespace baton::monitor {

class History {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // `why` remembers ten seconds, so a survey at this interval misses nothing.
  static constexpr auto interval = std::chrono::seconds(5);
  static constexpr auto length = std::chrono::hours(1);

  // The time from the previous point until `at`.
  struct Point {
    Time at;
    double seconds = 0;
    msg::RequestVitals::Counts counts;
    double slowest_first_token = 0;  // The upper bound of the bucket that holds the 99th percentile.
  };

  // A time in which `why` gave one cause.
  struct Episode {
    std::string cause;
    std::string what;  // As `why` last put it.
    Time began_at;
    Time seen_at;
  };

  // Any survey may add to the episodes. Points are at least half an interval apart.
  void note(const msg::Survey& survey, Time now);

  const std::deque<Point>& points() const { return points_; }
  const std::deque<Episode>& episodes() const { return episodes_; }

 private:
  void note_causes(const msg::Survey& survey, Time now);
  void note_counts(const msg::Survey& survey, Time now);

  bool has_served_ = false;
  GatewayTotals totals_;
  msg::RequestVitals counted_;
  std::optional<Time> counted_at_;
  std::deque<Point> points_;
  std::deque<Episode> episodes_;  // By when they began.
};

}  // namespace baton::monitor
