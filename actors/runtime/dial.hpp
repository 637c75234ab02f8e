// The framing of the msg::Dial that begins a link between two hosts: a big-endian length of two bytes, and
// then the message.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "messages/nodes.pb.h"

namespace baton::actors {

using DialLength = std::array<std::uint8_t, 2>;

inline std::size_t bytes_after(const DialLength& length) {
  return length[0] * std::size_t{256} + length[1];
}

inline std::string frame(const msg::Dial& dial) {
  const std::string body = dial.SerializeAsString();
  return std::string{static_cast<char>(body.size() / 256), static_cast<char>(body.size() % 256)} + body;
}

}  // namespace baton::actors
