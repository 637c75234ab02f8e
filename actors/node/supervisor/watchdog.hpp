// Tells a frozen process or a stuck step from a slow step, a long load or a busy machine.
//
// It counts its own ticks and not time, so a pause of the whole machine accuses nobody. And silence counts
// only while the operating system shows no effort behind it: a thread that waits for a core is not dead.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "messages/state.pb.h"

namespace baton::actors {

class Watchdog {
 public:
  // The configured time is this many ticks.
  static constexpr int patience = 5;
  // What a process gets that keeps a core busy and has nothing to show for it.
  static constexpr int patience_with_effort = 60 * patience;

  explicit Watchdog(msg::WatchdogState& state) : state_(state) {}

  void reset(int children);
  void note_sample(int child, bool busy);
  void note_heartbeat(int child, const msg::Heartbeat& heartbeat);
  // For a child that has started, while the others still load.
  void excuse(int child);

  struct Verdict {
    std::optional<int> frozen_child;  // Unset when all answer, but their step does not advance.
  };

  // A load may take any time, so with `loading` only a lack of effort counts.
  std::optional<Verdict> tick(bool loading);

 private:
  msg::WatchdogState& state_;
};

}  // namespace baton::actors
