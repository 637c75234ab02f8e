// A Piece is one token as it is reported to a client, with its text and logprobs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/http/cluster.hpp"
#include "model/sampling/token.hpp"
#include "model/text/reply/reply_parser.hpp"

namespace baton::http {

struct Piece {
  model::SampledToken sampled;
  // The text that this token released. It may be empty, or include text held back from earlier tokens.
  std::string text;
  std::size_t characters = 0;  // How many characters this token itself completed.
  bool is_prompt = false;
  bool is_scored = true;  // False for the first reported prompt token, which has no logprob.

  // In a chat, `text` is only the content. These fields hold the reasoning and the tool calls.
  std::string reasoning;
  std::vector<model::CallDelta> calls;
  bool is_reasoning = false;

  DraftCounts drafts;

  std::size_t bytes() const {
    std::size_t total =
        sizeof(*this) + sampled.top.capacity() * sizeof(model::TokenLogprob) + text.size() + reasoning.size();
    for (const model::CallDelta& call : calls)
      total += sizeof(call) + call.name.size() + call.arguments.size();
    return total;
  }
};

// `text` must be valid UTF-8.
inline std::size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

}  // namespace baton::http
