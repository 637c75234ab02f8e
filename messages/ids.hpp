// Comparisons for the ids in messages (attempts, processes, addresses), and builders of messages about an id.
#pragma once

#include <compare>
#include <cstdint>
#include <tuple>

#include "messages/base.pb.h"

namespace baton::msg {

enum class RequestId : std::uint64_t {};

inline RequestId request_of(const Attempt& attempt) {
  return RequestId{attempt.request()};
}

// Older requests come first.
inline std::strong_ordering operator<=>(const Attempt& left, const Attempt& right) {
  return std::tuple(left.front(), left.request(), left.number()) <=>
         std::tuple(right.front(), right.request(), right.number());
}

inline bool operator==(const Attempt& left, const Attempt& right) {
  return std::is_eq(left <=> right);
}

inline bool operator==(const Process& left, const Process& right) {
  return left.counter() == right.counter() && left.boot() == right.boot() && left.name() == right.name();
}

inline std::strong_ordering operator<=>(const Epoch& left, const Epoch& right) {
  return std::pair(left.era(), left.revision()) <=> std::pair(right.era(), right.revision());
}

inline bool operator==(const Epoch& left, const Epoch& right) {
  return std::is_eq(left <=> right);
}

inline bool operator==(const Address& left, const Address& right) {
  return left.path() == right.path() && left.process() == right.process();
}

// Builds a message with only its `attempt` set, for example about<Release>(attempt).
template <class Message>
Message about(const Attempt& attempt) {
  Message message;
  *message.mutable_attempt() = attempt;
  return message;
}

// Builds a message with only its `process` set.
template <class Message>
Message about(const Process& process) {
  Message message;
  *message.mutable_process() = process;
  return message;
}

// Builds a message with only its `leader` set, which identifies a group.
template <class Message>
Message about_group(const Process& leader) {
  Message message;
  *message.mutable_leader() = leader;
  return message;
}

}  // namespace baton::msg
