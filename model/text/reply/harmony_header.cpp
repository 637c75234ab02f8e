#include "model/text/reply/harmony_header.hpp"

#include <algorithm>
#include <optional>

#include "model/text/call_markers.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {
namespace {

constexpr std::string_view recipient_open = "to=";

bool skip(std::string_view& text, std::string_view start) {
  const bool is_there = text.starts_with(start);
  if (is_there) text.remove_prefix(start.size());
  return is_there;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \n<"));
  text.remove_prefix(word.size());
  return word;
}

// What follows a "to=" at the start of the text.
std::optional<std::string_view> recipient_at(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return skip(text, recipient_open) ? std::optional(text) : std::nullopt;
}

// A name may hold spaces, and a content type may follow it, so the longest name that fits wins.
const Tool* tool_named_by(std::string_view recipient, std::span<const Tool> tools) {
  skip(recipient, "functions.");
  const Tool* longest = nullptr;
  for (const Tool& tool : tools) {
    std::string_view rest = recipient;
    if (!skip(rest, tool.name) || !take_word(rest).empty()) continue;
    if (longest == nullptr || tool.name.size() > longest->name.size()) longest = &tool;
  }
  return longest;
}

}  // namespace

HarmonyHeader read_harmony_header(std::string_view text, std::span<const Tool> tools) {
  HarmonyHeader header;
  if (skip(text, harmony::start)) take_word(text);
  std::optional<std::string_view> recipient = recipient_at(text);
  while (text.find(harmony::channel) != std::string_view::npos) {  // The model names it twice at times.
    text.remove_prefix(text.find(harmony::channel) + harmony::channel.size());
    header.is_analysis = take_word(text) == "analysis";
    if (!recipient) recipient = recipient_at(text);
  }
  const std::string_view rest = without_spaces_around(text.substr(0, text.find(harmony::constrain)));
  if (recipient) {
    header.tool = tool_named_by(*recipient, tools);
  } else if (!recipient_open.starts_with(rest)) {
    header.stray_text = rest;
  }
  return header;
}

}  // namespace baton::model
