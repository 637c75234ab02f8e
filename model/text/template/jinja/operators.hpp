// Jinja's arithmetic and comparisons, which are Python's. Integers have 64 bits, and overflow is an error.
#pragma once

#include <string_view>

#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

// One of + - * / // % ** ~
Value calculate(std::string_view symbol, const Value& left, const Value& right);

// One of == != < <= > >= "in" and "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);

bool is_less(const Value& left, const Value& right);

}  // namespace baton::model::jinja
