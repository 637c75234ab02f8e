#include "model/text/reply/tag_formats.hpp"

#include <fmt/core.h>

#include <cctype>

#include "model/text/grammar/schema/errors.hpp"

namespace baton::model::tags {
namespace {

// Between two parts of the arguments. Without a bound, a model can go on with spaces for ever.
constexpr int max_spaces = 2;

}  // namespace

Format literal(std::string_view text) {
  return {{"type", "const_string"}, {"value", text}};
}

Format pattern(std::string_view regex) {
  return {{"type", "regex"}, {"pattern", regex}};
}

std::string regex_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    escaped +=
        byte >= 0x80 || std::isalnum(byte) != 0 ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
  }
  return escaped;
}

Format text_without(const Strings& excluded) {
  return {{"type", "any_text"}, {"excludes", excluded}};
}

Format sequence(const Formats& elements) {
  return {{"type", "sequence"}, {"elements", elements}};
}

Format one_of(const Formats& elements) {
  return {{"type", "or"}, {"elements", elements}};
}

Format maybe(const Format& content) {
  return {{"type", "optional"}, {"content", content}};
}

Format any_number_of(const Format& content) {
  return {{"type", "star"}, {"content", content}};
}

Format json_like(const Format& schema, std::string_view style) {
  return {
      {"type", "json_schema"}, {"json_schema", schema}, {"style", style}, {"max_whitespace_cnt", max_spaces}};
}

Format tag(std::string_view begin, const Format& content, std::string_view end) {
  return {{"type", "tag"}, {"begin", begin}, {"content", content}, {"end", end}};
}

Format line_breaks() {
  return pattern(R"(\n{0,2})");
}

Format parse_object(const std::string& text, const std::string& what) {
  Format value = Format::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!value.is_object()) throw GrammarError(what + " must be a JSON object");
  return value;
}

}  // namespace baton::model::tags
