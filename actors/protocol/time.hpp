// The types for times and durations in cores and their messages.
#pragma once

#include <chrono>

namespace baton::actors {

using Duration = std::chrono::microseconds;
using Time = std::chrono::microseconds;  // Since the runtime started.

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace baton::actors
