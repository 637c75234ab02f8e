#include "model/text/reply/unread_text.hpp"

#include <utility>

namespace baton::model {
namespace {

std::optional<std::string_view> marker_at(std::string_view text, const Markers& markers) {
  for (const std::string_view marker : markers) {
    if (marker.empty()) continue;
    if (text.starts_with(marker)) return marker;
    if (marker.starts_with(text)) return std::nullopt;
  }
  return std::string_view();
}

}  // namespace

std::string_view without_spaces_around(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(reply_spaces) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(reply_spaces));
}

void UnreadText::append(std::string_view piece) {
  text_.erase(0, std::exchange(position_, 0));
  text_ += piece;
}

std::string_view UnreadText::take(std::size_t bytes) {
  const std::string_view taken = rest().substr(0, bytes);
  position_ += taken.size();
  if (recording_) *recording_ += taken;
  return taken;
}

std::string_view UnreadText::take_spaces() {
  return take(rest().find_first_not_of(reply_spaces));
}

bool UnreadText::skip_spaces() {
  take_spaces();
  return !empty();
}

std::optional<std::string_view> UnreadText::peek_marker(const Markers& markers) const {
  return marker_at(rest(), markers);
}

std::optional<std::string_view> UnreadText::take_marker(const Markers& markers) {
  const std::optional<std::string_view> marker = peek_marker(markers);
  if (marker) take(marker->size());
  return marker;
}

std::string_view UnreadText::take_until(const Markers& markers) {
  const std::string_view text = rest();
  std::size_t length = 0;
  while (length < text.size() && marker_at(text.substr(length), markers) == "") ++length;
  return take(length);
}

std::string UnreadText::stop_recording() {
  return std::exchange(recording_, std::nullopt).value_or("");
}

}  // namespace baton::model
