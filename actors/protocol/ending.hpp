// Builds a request's msg::Ending, and gives the names of causes and stages for logs and metrics.
#pragma once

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

}  // namespace baton::actors
