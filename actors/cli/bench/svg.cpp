#include "actors/cli/bench/svg.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/text/utf8.hpp"

namespace baton::bench {
namespace {

// Writes all but plain ASCII as character references. What XML forbids becomes U+FFFD.
std::string escape(std::string_view bytes, int most_characters) {
  const std::string valid = model::valid_utf8(bytes);
  std::string_view text = valid;
  std::string escaped;
  for (int count = 0; !text.empty(); ++count) {
    if (count == most_characters) return escaped + "&#8230;";
    std::uint32_t code = model::first_code_point(text);
    text.remove_prefix(model::first_character(text).size());
    if (code < ' ' || code == 0xfffe || code == 0xffff) code = 0xfffd;
    const bool is_plain = code <= '~' && code != '<' && code != '>' && code != '&';
    escaped += is_plain ? std::string(1, static_cast<char>(code)) : fmt::format("&#{};", code);
  }
  return escaped;
}

}  // namespace

Svg::Svg(double width, double height, std::string_view description) {
  markup_ = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' role='img' "
      "font-family='-apple-system, Segoe UI, Helvetica, Arial, sans-serif'>\n"
      "<title>{2}</title>\n"
      "<rect width='{0}' height='{1}' rx='8' fill='#ffffff'/>\n",
      width, height, escape(description, 1000));
}

void Svg::rectangle(const Box& box, const char* color) {
  markup_ += fmt::format("<rect x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}' fill='{}'/>\n", box.left,
                         box.top, box.width, box.height, color);
}

void Svg::horizontal_line(double left, double right, double y, const char* color) {
  markup_ += fmt::format("<path d='M{:.1f} {:.1f}H{:.1f}' stroke='{}'/>\n", left, y, right, color);
}

void Svg::dot(double x, double y, const char* color) {
  markup_ += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='2.2' fill='{}' opacity='.7'/>\n", x, y, color);
}

void Svg::text(double x, double y, std::string_view text, const TextStyle& style, int most_characters) {
  markup_ += fmt::format(
      "<text x='{:.1f}' y='{:.1f}' font-size='{}' fill='{}' text-anchor='{}' font-weight='{}'>{}</text>\n", x,
      y, style.size, style.color, style.anchor, style.weight, escape(text, most_characters));
}

}  // namespace baton::bench
