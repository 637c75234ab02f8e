// Writes an SVG picture on a white background. Units are pixels, from the top left.
#pragma once

#include <string>
#include <string_view>

namespace baton::bench {

struct Box {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;

  double right() const { return left + width; }
  double bottom() const { return top + height; }
};

struct TextStyle {
  int size = 12;
  const char* color = "#57606a";
  const char* anchor = "start";
  const char* weight = "normal";
};

class Svg {
 public:
  Svg(double width, double height, std::string_view description);

  void rectangle(const Box& box, const char* color);
  void horizontal_line(double left, double right, double y, const char* color);
  void dot(double x, double y, const char* color);

  // `y` is the baseline. The text may hold any bytes. Past `most_characters`, it is cut with an ellipsis.
  void text(double x, double y, std::string_view text, const TextStyle& style, int most_characters = 200);

  std::string finish() const { return markup_ + "</svg>\n"; }

 private:
  std::string markup_;
};

}  // namespace baton::bench
