// Logs the requests that are refused for overload, or for their tenants' limits. In a flood, a line for each
// would bury the rest of the log. So a spell of refusals gets a warning at its start and at its end, a
// summary every ten seconds, and only its first lines.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>

#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class RefusalLog {
 public:
  // `spell` is the word that the lines about a spell begin with.
  explicit RefusalLog(const char* spell) : spell_(spell) {}

  void note(Context& context, const std::string& line, const std::string& reason) {
    if (!state_.has_began_at()) {
      state_.set_began_at(context.now().count());
      state_.set_summary_at((context.now() + interval).count());
      state_.set_lines_left(first_lines);
      context.log(Severity::warning,
                  fmt::format("{} began: requests are being refused, since {}", spell_, reason));
    }
    state_.set_refused(state_.refused() + 1);
    state_.set_lately(state_.lately() + 1);
    state_.set_reason(reason);
    if (state_.lines_left() == 0) return state_.set_unlogged(state_.unlogged() + 1);
    state_.set_lines_left(state_.lines_left() - 1);
    context.log(Severity::info, line);
  }

  std::optional<Time> next_summary() const {
    return state_.has_began_at() ? std::optional(Time(state_.summary_at())) : std::nullopt;
  }

  void summarize_if_due(Context& context) {
    if (!state_.has_began_at() || context.now() < Time(state_.summary_at())) return;
    if (state_.lately() == 0) {
      context.log(Severity::warning,
                  fmt::format("{} ended: {} requests were refused in all, and none in the last {} s", spell_,
                              state_.refused(), in_seconds(interval)));
      return state_.Clear();
    }
    context.log(
        Severity::info,
        fmt::format("{}: {} requests were refused in the last {} s, {} of them with no line of "
                    "their own; the last since {}",
                    spell_, state_.lately(), in_seconds(interval), state_.unlogged(), state_.reason()));
    state_.set_summary_at((context.now() + interval).count());
    state_.set_lines_left(state_.unlogged() == 0 ? first_lines : later_lines);
    state_.clear_lately();
    state_.clear_unlogged();
  }

  const msg::RefusalLogState& snapshot() const { return state_; }
  void restore(const msg::RefusalLogState& state) { state_ = state; }

 private:
  static constexpr Duration interval = std::chrono::seconds(10);
  // The lines for an interval, and for one that follows an interval which had too many.
  static constexpr int first_lines = 100;
  static constexpr int later_lines = 10;

  const char* spell_;
  msg::RefusalLogState state_;
};

}  // namespace baton::actors
