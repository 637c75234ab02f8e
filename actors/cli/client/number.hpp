// Reads a number from a flag, a header or a cell of a trace.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace baton::bench {

// The longest time that a flag, a trace or a Retry-After header may ask for.
inline constexpr double most_seconds = 30 * 24 * 3600;

// None unless the whole text is a number from `least` to `most`.
template <typename Number>
std::optional<Number> read_number(std::string_view text, Number least, Number most) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  const bool in_range = number >= least && number <= most;
  if (result.ec != std::errc() || result.ptr != end || !in_range) return std::nullopt;
  return number;
}

}  // namespace baton::bench
