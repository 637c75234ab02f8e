// The heartbeat interval and the timeout of a session between two hosts. Each side counts its
// own ticks and not elapsed time, so a side that was itself paused does not blame the other for the silence.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "actors/protocol/time.hpp"

namespace baton::actors {

class Pulse {
 public:
  explicit Pulse(Duration longest_silence) : longest_silence_(longest_silence) {}

  Duration tick() const { return std::min<Duration>(longest_silence_ / 5, std::chrono::seconds(1)); }
  bool is_too_long(int silent_ticks) const { return silent_ticks * tick() >= longest_silence_; }
  std::string silence() const { return fmt::format("no word came for {:g} s", in_seconds(longest_silence_)); }

 private:
  Duration longest_silence_;
};

}  // namespace baton::actors
