// A set of JSON's types, with a bit for each.
#pragma once

namespace baton::model {

using JsonTypes = unsigned;

inline constexpr JsonTypes json_text = 1;
inline constexpr JsonTypes json_integer = 2;
inline constexpr JsonTypes json_fraction = 4;  // A number with a point or an exponent.
inline constexpr JsonTypes json_boolean = 8;
inline constexpr JsonTypes json_null = 16;
inline constexpr JsonTypes json_array = 32;
inline constexpr JsonTypes json_object = 64;
inline constexpr JsonTypes json_any = 127;

}  // namespace baton::model
