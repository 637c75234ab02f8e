// One token as a client is told of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/reply/reply_parser.hpp"

namespace baton::http {

struct Piece {
  model::SampledToken sampled;
  std::string text;  // What this token let out, which may be nothing or include earlier tokens' text.
  std::size_t characters = 0;  // How many this token itself completed.
  bool is_prompt = false;
  bool is_scored = true;  // The first of a prompt's tokens that is reported has no logprob.

  // In a chat, `text` is only the content, and these are the rest.
  std::string reasoning;
  std::vector<model::CallDelta> calls;
  bool is_reasoning = false;
};

// Of valid UTF-8.
inline std::size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

}  // namespace baton::http
