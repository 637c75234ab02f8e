// The ids of the Responses API. A response's id names the gateway that stores it, and an output item's id
// names its response, so either leads to the stored response from any gateway.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace baton::http {

inline constexpr std::string_view response_id_prefix = "resp_";
inline constexpr std::size_t keeper_digits = 8;
inline constexpr std::size_t response_id_digits = keeper_digits + 24;

// Whoever knows an id and its tenant's key can read the conversation, so the random part must be unguessable.
template <class Entropy>
std::string new_response_id(std::uint32_t keeper, Entropy& entropy) {
  return fmt::format("{}{:08x}{:08x}{:08x}{:08x}", response_id_prefix, keeper, entropy(), entropy(),
                     entropy());
}

// The tag of the gateway that stores the response. Nothing if no gateway would give this id.
inline std::optional<std::uint32_t> keeper_of(std::string_view id) {
  if (!id.starts_with(response_id_prefix)) return std::nullopt;
  id.remove_prefix(response_id_prefix.size());
  if (id.size() != response_id_digits || id.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  std::uint32_t keeper = 0;
  std::from_chars(id.data(), id.data() + keeper_digits, keeper, 16);
  return keeper;
}

// Such as "msg_DIGITS_0" in the response "resp_DIGITS".
inline std::string item_id(std::string_view kind, std::string_view response_id, std::size_t index) {
  return fmt::format("{}_{}_{}", kind, response_id.substr(response_id.find('_') + 1), index);
}

inline std::string response_of_item(std::string_view item) {
  return fmt::format("{}{}", response_id_prefix, item.substr(item.find('_') + 1, response_id_digits));
}

}  // namespace baton::http
