// The admission limits and a tenant as messages, and the other settings that the console can change.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/supervision.pb.h"

namespace baton::actors {

inline msg::Limits to_message(const config::Admission& admission) {
  msg::Limits limits;
  limits.set_enabled(admission.enabled);
  limits.set_max_queued_requests(admission.max_queued_requests);
  limits.set_max_queued_tokens(admission.max_queued_tokens);
  limits.set_max_wait(Duration(admission.max_wait).count());
  limits.set_max_resume_wait(Duration(admission.max_resume_wait).count());
  limits.set_max_token_gap(Duration(admission.max_token_gap).count());
  return limits;
}

inline config::Admission to_config(const msg::Limits& limits) {
  const auto milliseconds = [](std::int64_t time) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(Duration(time));
  };
  return {limits.enabled(),
          limits.max_queued_requests(),
          limits.max_queued_tokens(),
          milliseconds(limits.max_wait()),
          milliseconds(limits.max_resume_wait()),
          milliseconds(limits.max_token_gap())};
}

inline msg::Tenant to_message(const config::Tenant& tenant) {
  msg::Tenant message;
  message.set_name(tenant.name);
  message.set_weight(tenant.weight);
  message.set_tokens_per_minute(tenant.tokens_per_minute.value_or(0));
  message.set_max_running_requests(tenant.max_running_requests.value_or(0));
  return message;
}

// The settings as they apply under a config with the limits `own`. A limit from the console holds only until
// the config's value for it changes.
inline msg::Settings under_config(msg::Settings settings, const msg::Limits& own) {
  msg::Limits& limits = *settings.mutable_limits();
  const msg::Limits base = settings.has_configured() ? settings.configured() : own;
  const auto settle = [&](auto get, auto set) {
    if (settings.version() == 0 || (base.*get)() != (own.*get)()) (limits.*set)((own.*get)());
  };
  using Limits = msg::Limits;
  settle(&Limits::enabled, &Limits::set_enabled);
  settle(&Limits::max_queued_requests, &Limits::set_max_queued_requests);
  settle(&Limits::max_queued_tokens, &Limits::set_max_queued_tokens);
  settle(&Limits::max_wait, &Limits::set_max_wait);
  settle(&Limits::max_resume_wait, &Limits::set_max_resume_wait);
  settle(&Limits::max_token_gap, &Limits::set_max_token_gap);
  *settings.mutable_configured() = own;
  return settings;
}

// False if the group was blamed already.
inline bool add_blame(msg::Settings& settings, const msg::Blame& blame) {
  if (std::ranges::count(settings.blamed(), blame.group(), &msg::Settings::Blamed::group) > 0) return false;
  msg::Settings::Blamed& blamed = *settings.add_blamed();
  blamed.set_group(blame.group());
  blamed.set_reason(blame.reason());
  if (blame.drains() && std::ranges::count(settings.drained_groups(), blame.group()) == 0)
    settings.add_drained_groups(blame.group());
  return true;
}

// The names of the drained groups, and then of the drained nodes.
inline std::vector<std::string> all_drained(const msg::Settings& settings) {
  std::vector<std::string> drained(settings.drained_groups().begin(), settings.drained_groups().end());
  drained.insert(drained.end(), settings.drained_nodes().begin(), settings.drained_nodes().end());
  return drained;
}

inline std::string describe(const msg::Settings& settings) {
  const msg::Limits& limits = settings.limits();
  return fmt::format(
      "enabled={} max_queued_requests={} max_queued_tokens={} max_wait={}s max_resume_wait={}s "
      "max_token_gap={}s drained={}",
      limits.enabled(), limits.max_queued_requests(), limits.max_queued_tokens(),
      in_seconds(Duration(limits.max_wait())), in_seconds(Duration(limits.max_resume_wait())),
      in_seconds(Duration(limits.max_token_gap())), fmt::join(all_drained(settings), ","));
}

}  // namespace baton::actors
