#include "model/text/template/jinja/printing.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/operators.hpp"
#include "model/text/utf8.hpp"

namespace baton::model::jinja {
namespace {

// fmt picks the same digits as Python, and turns to exponents at the same sizes.
std::string real_text(double real) {
  if (std::isnan(real)) return "nan";
  const std::string text = fmt::format("{}", real);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

bool is_printable(char32_t code_point) {
  const char group = *utf8proc_category_string(static_cast<utf8proc_int32_t>(code_point));
  return code_point == U' ' || (group != 'C' && group != 'Z');
}

std::string python_escape(std::uint32_t code_point) {
  if (code_point == '\n') return "\\n";
  if (code_point == '\r') return "\\r";
  if (code_point == '\t') return "\\t";
  if (code_point <= 0xFF) return fmt::format("\\x{:02x}", code_point);
  if (code_point <= 0xFFFF) return fmt::format("\\u{:04x}", code_point);
  return fmt::format("\\U{:08x}", code_point);
}

void write_python_string(std::string_view text, std::string& out) {
  const auto holds = [&](char quote) { return text.find(quote) != std::string_view::npos; };
  const char quote = holds('\'') && !holds('"') ? '"' : '\'';
  out += quote;
  for_each_character(text, [&](std::string_view character) {
    if (character.front() == quote || character == "\\") out += '\\';
    const char32_t code_point = first_code_point(character);
    out += is_printable(code_point) ? std::string(character) : python_escape(code_point);
  });
  out += quote;
}

void write_repr(const Value& value, std::string& out);

void write_python_items(const Value& value, std::string& out) {
  const bool is_tuple = value.is(Type::tuple);
  out += is_tuple ? '(' : '[';
  const char* separator = "";
  for (const Value& item : value.items()) {
    out += std::exchange(separator, ", ");
    write_repr(item, out);
  }
  if (is_tuple && value.items().size() == 1) out += ',';
  out += is_tuple ? ')' : ']';
}

void write_python_dict(const Dict& entries, std::string& out) {
  out += '{';
  const char* separator = "";
  for (const auto& [key, value] : entries) {
    out += std::exchange(separator, ", ");
    write_repr(key, out);
    out += ": ";
    write_repr(value, out);
  }
  out += '}';
}

std::string scalar_repr(const Value& value) {
  if (value.is(Type::undefined)) return "Undefined";
  if (value.is(Type::none)) return "None";
  if (value.is(Type::boolean)) return value.is_true() ? "True" : "False";
  if (value.is(Type::integer)) return std::to_string(value.integer());
  if (value.is(Type::real)) return real_text(value.real());
  return fmt::format("<{}>", value.type_name());
}

void write_repr(const Value& value, std::string& out) {
  if (value.is(Type::string)) {
    write_python_string(value.string(), out);
  } else if (value.has_items()) {
    write_python_items(value, out);
  } else if (value.is(Type::dict)) {
    write_python_dict(value.entries(), out);
  } else {
    out += scalar_repr(value);
  }
  check_text_bytes(out.size());
}

std::string json_escape(std::uint32_t code_point) {
  if (code_point == '\b') return "\\b";
  if (code_point == '\f') return "\\f";
  if (code_point == '\n' || code_point == '\r' || code_point == '\t') return python_escape(code_point);
  if (code_point <= 0xFFFF) return fmt::format("\\u{:04x}", code_point);
  const std::uint32_t offset = code_point - 0x10000;
  return json_escape(0xD800 + (offset >> 10U)) + json_escape(0xDC00 + (offset & 0x3FFU));
}

std::string json_scalar(const Value& value) {
  value.require_defined();
  if (value.is(Type::none)) return "null";
  if (value.is(Type::boolean)) return value.is_true() ? "true" : "false";
  if (!value.is_number()) fail("a {} cannot be written as JSON", value.type_name());
  if (std::isnan(value.real())) return "NaN";
  if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
  return scalar_repr(value);
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, std::string& out) : style_(style), out_(out) {}

  void write(const Value& value, int level) {
    if (value.is(Type::string)) {
      write_string(value.string());
    } else if (value.has_items()) {
      write_array(value.items(), level);
    } else if (value.is(Type::dict)) {
      write_object(value.entries(), level);
    } else {
      out_ += json_scalar(value);
    }
    check_text_bytes(out_.size());
  }

 private:
  void write_string(std::string_view text) {
    out_ += '"';
    for_each_character(text, [&](std::string_view character) {
      const char32_t code_point = first_code_point(character);
      if (code_point == U'"' || code_point == U'\\') out_ += '\\';
      if (code_point < U' ' || (style_.ensure_ascii && code_point > U'~')) {
        out_ += json_escape(code_point);
      } else {
        out_ += character;
      }
    });
    out_ += '"';
  }

  void write_array(const List& items, int level) {
    out_ += '[';
    for (std::size_t index = 0; index < items.size(); ++index) {
      start_item(index, level + 1);
      write(items[index], level + 1);
    }
    if (!items.empty()) start_line(level);
    out_ += ']';
  }

  void write_object(Dict entries, int level) {
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(),
                       [](const auto& left, const auto& right) { return is_less(left.first, right.first); });
    }
    out_ += '{';
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const auto& [key, value] = entries[index];
      start_item(index, level + 1);
      write_string(key.is(Type::string) ? key.string() : json_scalar(key));
      out_ += style_.key_separator;
      write(value, level + 1);
    }
    if (!entries.empty()) start_line(level);
    out_ += '}';
  }

  void start_item(std::size_t index, int level) {
    if (index > 0) out_ += style_.item_separator;
    start_line(level);
  }

  void start_line(int level) {
    if (!style_.indent) return;
    check_text_bytes(out_.size() + style_.indent->size() * static_cast<std::size_t>(level));
    out_ += '\n';
    for (int count = 0; count < level; ++count) out_ += *style_.indent;
  }

  const JsonStyle& style_;
  std::string& out_;
};

}  // namespace

std::string to_text(const Value& value) {
  if (value.is(Type::string)) return value.string();
  std::string text;
  if (!value.is(Type::undefined)) write_repr(value, text);
  return text;
}

std::string to_json_text(const Value& value, const JsonStyle& style) {
  std::string text;
  JsonWriter(style, text).write(value, 0);
  return text;
}

}  // namespace baton::model::jinja
