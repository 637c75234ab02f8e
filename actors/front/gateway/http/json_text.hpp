// JSON for the wire: parses a request's body, and formats strings and numbers for a response.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace baton::http {

// Ordered, because a chat template prints an object's keys in the order that the client gave.
using Json = nlohmann::ordered_json;

inline constexpr std::size_t max_json_depth = 64;
inline constexpr std::size_t max_json_keys = 1024;  // Per object, as each key is found by a linear search.

// Invalid UTF-8 and lone surrogate escapes become U+FFFD. A parsed value takes up to 40 times the bytes of
// its text, so `max_values` is what bounds memory. Throws ApiError.
Json parse_body(std::string_view body, std::size_t max_values);

// Quoted, and escaped down to ASCII, as some clients split a stream's lines at U+0085 and U+2028 too.
std::string json_string(std::string_view bytes);

// The text parses back to exactly this value, as a float or as a double. An infinity or a NaN, which JSON
// cannot hold, becomes OpenAI's -9999.
std::string json_logprob(float logprob);

}  // namespace baton::http
