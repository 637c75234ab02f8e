#include "actors/node/supervisor/watchdog.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

using Silence = msg::WatchdogState::Silence;

// Adds a tick to the silence, or resets it if `silent` is false. True once the silence has lasted too long.
bool lasts_too_long(Silence& silence, bool silent, bool effort, bool loading) {
  if (!silent) {
    silence.Clear();
    return false;
  }
  silence.set_ticks(silence.ticks() + 1);
  silence.set_idle_ticks(effort ? 0 : silence.idle_ticks() + 1);
  return silence.idle_ticks() >= Watchdog::patience ||
         (!loading && silence.ticks() >= Watchdog::patience_with_effort);
}

}  // namespace

void Watchdog::reset(int children) {
  state_.Clear();
  for (int child = 0; child < children; ++child) state_.add_children()->set_answered(true);
}

void Watchdog::note_sample(int child, bool busy) {
  state_.mutable_children(child)->set_busy(busy);
}

void Watchdog::note_heartbeat(int child, const msg::Heartbeat& heartbeat) {
  auto& watched = *state_.mutable_children(child);
  if (heartbeat.progress() != watched.last().progress()) state_.set_progressed(true);
  watched.set_answered(true);
  *watched.mutable_last() = heartbeat;
}

void Watchdog::excuse(int child) {
  state_.mutable_children(child)->set_answered(true);
}

std::optional<Watchdog::Verdict> Watchdog::tick(bool loading) {
  bool all_answered = true;
  for (int index = 0; index < state_.children_size(); ++index) {
    auto& child = *state_.mutable_children(index);
    if (lasts_too_long(*child.mutable_silence(), !child.answered(), child.busy(), loading))
      return Verdict{index};
    all_answered = all_answered && child.answered();
    child.set_answered(false);
  }

  // Ranks sleep while they wait for the slowest rank, so a step is stuck only if no rank makes progress.
  const auto& children = state_.children();
  const bool working =
      std::ranges::any_of(children, [](const auto& child) { return child.last().working(); });
  const bool effort = std::ranges::any_of(
      children, [](const auto& child) { return child.busy() && !child.last().waits_for_gpu(); });
  const bool stalled = all_answered && working && !state_.progressed();
  state_.set_progressed(false);
  if (lasts_too_long(*state_.mutable_stall(), stalled, effort, loading)) return Verdict{};
  return std::nullopt;
}

}  // namespace baton::actors
