// The types for times and durations in cores and their messages.
#pragma once

#include <chrono>
#include <optional>

namespace baton::actors {

using Duration = std::chrono::microseconds;
using Time = std::chrono::microseconds;  // Since the runtime started.

// The earlier of two times, either of which may be unset.
inline std::optional<Time> earlier_of(std::optional<Time> one, std::optional<Time> other) {
  return !one || (other && *other < *one) ? other : one;
}

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace baton::actors
