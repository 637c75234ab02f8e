// Splits the comma-separated lists of `tracestate` and of OpenTelemetry's environment variables.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace baton::otel {

inline std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// Empty members are left out.
inline std::vector<std::string_view> members_of(std::string_view list) {
  std::vector<std::string_view> members;
  while (!list.empty()) {
    const std::string_view member = list.substr(0, list.find(','));
    list.remove_prefix(std::min(member.size() + 1, list.size()));
    if (!without_blanks(member).empty()) members.push_back(without_blanks(member));
  }
  return members;
}

}  // namespace baton::otel
