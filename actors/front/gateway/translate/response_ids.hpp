// The ids of the Responses API. A response's id is its request's name, a dash and a secret. The name tells
// which gateway stores the response, and is all that the log, the status page and spans show. The secret
// keeps whoever reads those from reading the conversation. An output item's id holds its response's.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/hmac.hpp"

namespace baton::http {

inline constexpr std::string_view response_id_prefix = "resp_";
inline constexpr std::size_t keeper_digits = 8;
inline constexpr std::size_t secret_digits = 24;
// What follows the prefix.
inline constexpr std::size_t response_id_letters = keeper_digits + 16 + 1 + secret_digits;

inline std::string response_name(std::uint32_t keeper, std::uint64_t number) {
  return fmt::format("{}{:08x}{:016x}", response_id_prefix, keeper, number);
}

// Every gateway has the same key, so a stream keeps its id where it is resumed.
inline std::string response_id(const std::string& name, const std::string& key) {
  std::string id = name + "-";
  for (const unsigned char byte : hmac(key + "response", name).substr(0, secret_digits / 2))
    id += fmt::format("{:02x}", byte);
  return id;
}

// The tag of the gateway that stores the response. Nothing if no gateway would give this id.
inline std::optional<std::uint32_t> keeper_of(std::string_view id) {
  if (!id.starts_with(response_id_prefix)) return std::nullopt;
  id.remove_prefix(response_id_prefix.size());
  if (id.size() != response_id_letters || id.find_first_not_of("0123456789abcdef-") != std::string_view::npos)
    return std::nullopt;
  std::uint32_t keeper = 0;
  std::from_chars(id.data(), id.data() + keeper_digits, keeper, 16);
  return keeper;
}

// Such as "msg_LETTERS_0" for the owner "resp_LETTERS".
inline std::string item_id(std::string_view kind, std::string_view owner, std::size_t index) {
  return fmt::format("{}_{}_{}", kind, owner.substr(owner.find('_') + 1), index);
}

inline std::string response_of_item(std::string_view item) {
  return fmt::format("{}{}", response_id_prefix, item.substr(item.find('_') + 1, response_id_letters));
}

}  // namespace baton::http
