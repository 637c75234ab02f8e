// Reads the `traceparent` and `tracestate` headers of W3C Trace Context.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace baton::otel {

using TraceId = std::array<std::uint8_t, 16>;
using SpanId = std::array<std::uint8_t, 8>;

inline constexpr std::uint8_t sampled_flag = 1;
inline constexpr std::uint8_t random_id_flag = 2;

// The caller's span.
struct Parent {
  TraceId trace_id{};
  SpanId span_id{};
  std::uint8_t flags = 0;  // Only the two above.
};

// Nothing if the header is not valid.
std::optional<Parent> parse_traceparent(std::string_view header);

// The list to pass on: without blanks, and cut to 512 bytes by leaving out whole members. It is empty if the
// header is not valid.
std::string parse_tracestate(std::string_view header);

}  // namespace baton::otel
