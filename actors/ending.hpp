// How a request ends.
#pragma once

#include <string>
#include <utility>

#include "actors/runtime/context.hpp"
#include "messages/request.pb.h"

namespace baton::actors {

inline msg::Ending make_ending(msg::Cause cause, std::string reason = {}, Duration retry_after = {}) {
  msg::Ending ending;
  ending.set_cause(cause);
  ending.set_reason(std::move(reason));
  ending.set_retry_after(retry_after.count());
  return ending;
}

// As the log gives it: "hang_up".
inline std::string cause_name(msg::Cause cause) {
  std::string name = msg::Cause_Name(cause).substr(std::string_view("CAUSE_").size());
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

}  // namespace baton::actors
