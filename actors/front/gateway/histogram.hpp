// The latency histograms of the gateway's metrics.
#pragma once

#include <algorithm>
#include <array>

#include "messages/vitals.pb.h"

namespace baton::actors {

// The buckets' upper bounds, in seconds. They include SGLang's bounds, so that SGLang's dashboards find the
// buckets that they name.
inline constexpr std::array latency_bounds{
    0.001, 0.002, 0.004, 0.006, 0.008, 0.01, 0.015, 0.02, 0.03, 0.04, 0.06, 0.08, 0.1,   0.2,   0.4,
    0.6,   0.8,   1.0,   2.0,   4.0,   6.0,  8.0,   10.0, 20.0, 40.0, 60.0, 80.0, 100.0, 200.0, 400.0};

inline void observe(msg::Histogram& histogram, double seconds) {
  histogram.mutable_counts()->Resize(latency_bounds.size() + 1, 0);
  const auto bucket =
      static_cast<int>(std::ranges::lower_bound(latency_bounds, seconds) - latency_bounds.begin());
  histogram.set_counts(bucket, histogram.counts(bucket) + 1);
  histogram.set_sum(histogram.sum() + seconds);
}

}  // namespace baton::actors
