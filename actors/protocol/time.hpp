// The types for times and durations in cores and their messages.
#pragma once

#include <chrono>

namespace baton::actors {

using Duration = std::chrono::microseconds;
using Time = std::chrono::microseconds;  // Since the runtime started.

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace baton::actors
