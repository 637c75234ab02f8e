// The watchdog distinguishes a frozen process or a stuck step from a slow step, a long load or a busy
// machine.
//
// It counts its own ticks and not elapsed time, so no process is blamed when the whole machine pauses.
// Silence counts only while the operating system shows no effort, meaning no busy thread: a thread that waits
// for a CPU core is not dead.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "messages/state.pb.h"

namespace baton::actors {

class Watchdog {
 public:
  // The configured watchdog time is this many ticks.
  static constexpr int patience = 5;
  // The ticks allowed to a process that keeps a CPU core busy but shows no progress.
  static constexpr int patience_with_effort = 60 * patience;

  explicit Watchdog(msg::WatchdogState& state) : state_(state) {}

  void reset(int children);
  void note_sample(int child, bool busy);
  void note_heartbeat(int child, const msg::Heartbeat& heartbeat);
  // Counts a child as having answered. For a child that has started while the other children still load.
  void excuse(int child);

  struct Verdict {
    std::optional<int> frozen_child;  // Unset when all children answer, but their step does not advance.
  };

  // Loading may take any time, so with `loading` a child is frozen only if it has no busy thread.
  std::optional<Verdict> tick(bool loading);

 private:
  msg::WatchdogState& state_;
};

}  // namespace baton::actors
