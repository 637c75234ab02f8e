// A buffer for the part of a streaming reply that has arrived but has not been parsed.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton::model {

inline constexpr std::string_view reply_spaces = " \t\r\n";

std::string_view without_spaces_around(std::string_view text);

// An empty marker never matches, so a dialect can leave out the markers that it lacks.
using Markers = std::vector<std::string_view>;

// No method makes a decision that the next piece could change, so it does not matter where the pieces end.
// The views that the methods return are valid until the next append().
class UnreadText {
 public:
  void append(std::string_view piece);
  std::string_view rest() const { return std::string_view(text_).substr(position_); }
  bool empty() const { return position_ == text_.size(); }

  std::string_view take(std::size_t bytes);
  std::string_view take_rest() { return take(rest().size()); }
  std::string_view take_spaces();
  // Returns whether any text follows the spaces.
  bool skip_spaces();
  // The first of `markers` that the unread text starts with, an empty view if there is none, or nothing if
  // more text is needed to tell.
  std::optional<std::string_view> peek_marker(const Markers& markers) const;
  std::optional<std::string_view> take_marker(const Markers& markers);
  // Up to where a marker starts, or may start.
  std::string_view take_until(const Markers& markers);

  // Keeps what is taken between these two calls.
  void start_recording() { recording_.emplace(); }
  std::string stop_recording();

 private:
  std::string text_;
  std::size_t position_ = 0;
  std::optional<std::string> recording_;
};

}  // namespace baton::model
