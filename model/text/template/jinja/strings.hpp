// Python's operations on strings, which the lexer, filters and methods share. All text is valid UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

// Python also counts the four separators from U+001C as spaces.
bool is_python_space(char32_t code_point);

// `characters` is a string, or None for spaces.
std::string_view strip_start(std::string_view text, const Value& characters = {});
std::string_view strip_end(std::string_view text, const Value& characters = {});
std::string_view strip(std::string_view text, const Value& characters = {});

// Each code point maps to one, so Python's few special cases (ß to SS, a final sigma) differ.
std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);
std::string capitalize(std::string_view text);

// A negative limit means no limit. `separator` is a string, or None for runs of spaces.
std::string replace(std::string_view text, std::string_view from, std::string_view to, std::int64_t limit);
List split(std::string_view text, const Value& separator, std::int64_t limit);
List split_from_end(std::string_view text, const Value& separator, std::int64_t limit);
List split_lines(std::string_view text);

// Joins the items, each converted to text.
std::string join(const List& items, std::string_view separator);

}  // namespace baton::model::jinja
