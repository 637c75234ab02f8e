// Builds a request's msg::Ending, and gives the names of causes and stages for logs and metrics.
#pragma once

#include <array>
#include <string>
#include <utility>

#include "actors/protocol/time.hpp"
#include "messages/request.pb.h"

namespace baton::actors {

inline msg::Ending make_ending(msg::Cause cause, std::string reason = {}, Duration retry_after = {}) {
  msg::Ending ending;
  ending.set_cause(cause);
  ending.set_reason(std::move(reason));
  ending.set_retry_after(retry_after.count());
  return ending;
}

// Whether the request has its whole answer.
inline bool is_complete(msg::Cause cause) {
  return cause == msg::CAUSE_END_TOKEN || cause == msg::CAUSE_LENGTH || cause == msg::CAUSE_STOP_STRING;
}

// "hang_up" for "CAUSE_HANG_UP".
inline std::string plain_name(const std::string& enumerator) {
  std::string name = enumerator.substr(enumerator.find('_') + 1);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

inline std::string cause_name(msg::Cause cause) {
  return plain_name(msg::Cause_Name(cause));
}

inline std::string stage_name(msg::RequestStage stage) {
  return plain_name(msg::RequestStage_Name(stage));
}

inline std::string stage_name(msg::GatewayStage stage) {
  return plain_name(msg::GatewayStage_Name(stage));
}

// In the order in which a request goes through them.
inline constexpr std::array gateway_stages{msg::GATEWAY_READING, msg::GATEWAY_TOKENIZING,
                                           msg::GATEWAY_COMPILING};
inline constexpr std::array request_stages{
    msg::STAGE_LOOKING_UP, msg::STAGE_QUEUED,      msg::STAGE_RESERVING, msg::STAGE_AWAITING_PREFILL,
    msg::STAGE_PREFILLING, msg::STAGE_HANDING_OFF, msg::STAGE_DECODING,  msg::STAGE_PAUSED};
static_assert(request_stages.size() == msg::RequestStage_ARRAYSIZE);

}  // namespace baton::actors
