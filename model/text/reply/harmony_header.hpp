// Reads the header of a harmony message: all that comes before its <|message|>.
#pragma once

#include <span>
#include <string_view>

#include "model/text/reply/expectation.hpp"

namespace baton::model {

struct HarmonyHeader {
  bool is_analysis = false;
  const Tool* tool = nullptr;  // The recipient, if it is one of the tools.
  // Text that has no place in a header. If the model forgot <|message|>, this is the message's text.
  std::string_view stray_text;
};

// The recipient may follow the role or the channel. The result refers to both arguments.
HarmonyHeader read_harmony_header(std::string_view text, std::span<const Tool> tools);

}  // namespace baton::model
