#include "actors/front/gateway/http/json_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "actors/front/gateway/http/api_error.hpp"
#include "model/text/utf8.hpp"

namespace baton::http {
namespace {

constexpr std::size_t escape_bytes = 6;  // \uXXXX

// The UTF-16 unit escaped at this position, or 0 if there is none.
unsigned escaped_unit(std::string_view text, std::size_t position) {
  if (position + escape_bytes > text.size() || text.substr(position, 2) != "\\u") return 0;
  unsigned unit = 0;
  std::from_chars(text.data() + position + 2, text.data() + position + escape_bytes, unit, 16);
  return unit;
}

bool is_high_surrogate(unsigned unit) {
  return unit >= 0xD800 && unit <= 0xDBFF;
}

bool is_low_surrogate(unsigned unit) {
  return unit >= 0xDC00 && unit <= 0xDFFF;
}

// Returns how many bytes the escape at this position takes up.
std::size_t repair_escape(std::string& text, std::size_t position) {
  const unsigned unit = escaped_unit(text, position);
  if (!is_high_surrogate(unit) && !is_low_surrogate(unit)) return 2;
  if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(text, position + escape_bytes))) {
    return 2 * escape_bytes;
  }
  text.replace(position, escape_bytes, "\\ufffd");
  return escape_bytes;
}

// Takes the position of a string's opening quote, and returns the position of its closing quote.
std::size_t repair_string(std::string& text, std::size_t position) {
  ++position;
  while (position < text.size() && text[position] != '"') {
    position += text[position] == '\\' ? repair_escape(text, position) : 1;
  }
  return position;
}

void check_limit(std::size_t count, std::size_t limit, std::string_view what) {
  if (count <= limit) return;
  throw ApiError(400, "json_too_complex", fmt::format("The body has more than {} {}.", limit, what));
}

// Repairs lone surrogates and checks the limits. Syntax errors are left to the parser.
void repair_and_measure(std::string& text, std::size_t max_values) {
  std::vector<std::size_t> keys;  // The count of keys in each array or object that is open.
  std::size_t values = 0;
  for (std::size_t position = 0; position < text.size(); ++position) {
    const char byte = text[position];
    if (byte == '"') position = repair_string(text, position);
    if (byte == '[' || byte == '{') {
      keys.push_back(0);
      check_limit(keys.size(), max_json_depth, "levels of nesting");
    }
    if (byte == '[' || byte == '{' || byte == ',') {
      check_limit(++values, max_values, "values, which no prompt that fits this model needs");
    }
    if (keys.empty()) continue;
    if (byte == ':') check_limit(++keys.back(), max_json_keys, "keys in one object");
    if (byte == ']' || byte == '}') keys.pop_back();
  }
}

}  // namespace

Json parse_body(std::string_view body, std::size_t max_values) {
  std::string text = model::valid_utf8(body);
  repair_and_measure(text, max_values);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);  // The library's "[json.exception.name.id]".
    throw ApiError(400, "invalid_json", "The body is not valid JSON: " + excerpt(cause));
  }
}

std::string json_string(std::string_view bytes) {
  // A fast path: most tokens need no escaping, and the library's writer is slow to set up.
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
  if (std::ranges::all_of(bytes, is_plain)) return fmt::format("\"{}\"", bytes);
  return Json(bytes).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string json_logprob(float logprob) {
  return Json(std::isfinite(logprob) ? static_cast<double>(logprob) : -9999.0).dump();
}

}  // namespace baton::http
