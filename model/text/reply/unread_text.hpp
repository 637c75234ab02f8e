// The part of a streaming reply that has come and has not been read.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton::model {

inline constexpr std::string_view reply_spaces = " \t\r\n";

std::string_view without_spaces_around(std::string_view text);

// Empty ones never match, so a dialect can leave out those that it lacks.
using Markers = std::vector<std::string_view>;

// Nothing here decides on what the next piece could change, so where the pieces end makes no difference.
// The views that it returns last until the next append().
class UnreadText {
 public:
  void append(std::string_view piece);
  std::string_view rest() const { return std::string_view(text_).substr(position_); }
  bool empty() const { return position_ == text_.size(); }

  std::string_view take(std::size_t bytes);
  std::string_view take_rest() { return take(rest().size()); }
  std::string_view take_spaces();
  // Whether anything follows them.
  bool skip_spaces();
  // The first of the markers that stands here, an empty view if none does, or nothing if it is too soon to
  // say.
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
