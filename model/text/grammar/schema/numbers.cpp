#include "model/text/grammar/schema/numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/regex.hpp"

namespace baton::model::grammar {
namespace {

struct Decimal {
  bool is_negative = false;
  std::string whole;
  std::string fraction;

  explicit Decimal(std::string_view numeral) : is_negative(numeral.starts_with('-')) {
    numeral.remove_prefix(is_negative ? 1 : 0);
    const std::size_t point = numeral.find('.');
    whole = numeral.substr(0, point);
    if (point != numeral.npos) fraction = numeral.substr(point + 1);
  }
};

// The state of comparing a numeral's magnitude so far with a bound's.
struct Comparing {
  bool is_negative = false;
  bool is_past_point = false;
  int digits = 0;  // Of the present part, while their count matters.
  int order = 0;   // -1, 0 or 1, by the first digit that differs.

  auto operator<=>(const Comparing&) const = default;

  Comparing after_point(const Decimal& bound) const {
    const int length = static_cast<int>(bound.whole.size());
    return {is_negative, true, 0, digits == length ? order : (digits < length ? -1 : 1)};
  }

  Comparing after_digit(char digit, const Decimal& bound) const {
    const std::string& part = is_past_point ? bound.fraction : bound.whole;
    const int length = static_cast<int>(part.size());
    const char other = digits < length ? part[digits] : '0';
    const int now = order != 0 ? order : (digit > other) - (digit < other);
    if (is_past_point) return {is_negative, true, now == 0 ? std::min(digits + 1, length) : 0, now};
    return {is_negative, false, std::min(digits + 1, length + 1), now};
  }

  // The sign of the numeral minus the bound. Neither is a negative zero.
  int outcome(const Decimal& bound) const {
    if (is_negative != bound.is_negative) return is_negative ? -1 : 1;
    const Comparing end = is_past_point ? *this : after_point(bound);
    const int magnitude = end.order == 0 && end.digits < std::ssize(bound.fraction) ? -1 : end.order;
    return is_negative ? -magnitude : magnitude;
  }
};

// A step is factor * 10^zeros / 10^decimals. Counting zeros apart keeps a step of a million small.
struct Step {
  std::int64_t factor = 0;
  int zeros = 0;
  int decimals = 0;
};

// The digits so far are a number with this remainder, and then this many zeros.
struct Dividing {
  std::int64_t remainder = 0;
  int zeros = 0;
  int decimals = -1;  // Before the point.

  auto operator<=>(const Dividing&) const = default;

  Dividing after_digit(int digit, const Step& step) const {
    const int now = decimals < 0 ? decimals : decimals + 1;
    if (digit == 0 && zeros < step.zeros) return {remainder, zeros + 1, now};
    if (digit == 0) return {remainder * 10 % step.factor, zeros, now};
    std::int64_t shifted = remainder;
    for (int zero = 0; zero < zeros; ++zero) shifted = shifted * 10 % step.factor;
    return {(shifted * 10 + digit) % step.factor, 0, now};
  }

  bool is_multiple(const Step& step) const {
    Dividing end{remainder, zeros, std::max(decimals, 0)};
    while (end.decimals < step.decimals) end = end.after_digit(0, step);
    return end.remainder == 0 && end.zeros == step.zeros;
  }
};

Step step_of(const Decimal& decimal) {
  const std::string digits = decimal.whole + decimal.fraction;
  const std::size_t length = digits.find_last_not_of('0') + 1;
  Step step{.zeros = static_cast<int>(digits.size() - length),
            .decimals = static_cast<int>(decimal.fraction.size())};
  for (const char digit : digits.substr(0, length)) {
    step.factor = step.factor * 10 + (digit - '0');
    check_size(step.factor, 0);
  }
  return step;
}

}  // namespace

std::string numeral_of(double value) {
  std::array<char, 400> text{};  // The smallest double has 324 decimals.
  const double without_negative_zero = value + 0.0;
  return {text.data(),
          std::to_chars(text.begin(), text.end(), without_negative_zero, std::chars_format::fixed).ptr};
}

Language all_numerals() {
  static const Language language = full_matches(R"((?!-[0.]*$)-?(0|[1-9][0-9]*)(\.[0-9]+)?)");
  return language;
}

Language numerals(Comparison comparison, const std::string& bound) {
  const Decimal decimal(bound);
  const bool is_lower = comparison == Comparison::at_least || comparison == Comparison::more_than;
  const bool may_equal = comparison == Comparison::at_least || comparison == Comparison::at_most;
  const Language loose = explore(Comparing(), [&](Comparing state, const auto& add_edge) {
    if (state == Comparing()) add_edge('-', '-', {.is_negative = true});
    if (!state.is_past_point) add_edge('.', '.', state.after_point(decimal));
    for (char digit = '0'; digit <= '9'; ++digit) add_edge(digit, digit, state.after_digit(digit, decimal));
    const int outcome = state.outcome(decimal);
    return outcome == 0 ? may_equal : (outcome > 0) == is_lower;
  });
  return intersection(all_numerals(), loose);
}

Language multiples_of(const std::string& step) {
  const Step parts = step_of(Decimal(step));
  const Dividing start{.zeros = parts.zeros};
  const Language loose = explore(start, [&](Dividing state, const auto& add_edge) {
    if (state == start) add_edge('-', '-', state);
    if (state.decimals < 0) add_edge('.', '.', {state.remainder, state.zeros, 0});
    if (state.decimals == parts.decimals) {
      add_edge('0', '0', state);
    } else {
      for (int digit = 0; digit <= 9; ++digit)
        add_edge('0' + digit, '0' + digit, state.after_digit(digit, parts));
    }
    return state.is_multiple(parts);
  });
  return intersection(all_numerals(), loose);
}

Language exact_numerals(bool with_fractions) {
  static const Language integers = full_matches("0|-?[1-9][0-9]*");
  static const Language decimals =
      full_matches(R"(0(\.0+)?|-?([1-9][0-9]*|0\.0*[1-9][0-9]{0,14}|(?=[0-9.]{3,16}$)[1-9][0-9]*\.[0-9]+))");
  return with_fractions ? decimals : integers;
}

Language free_numerals() {
  static const Language language = full_matches(R"(-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?)");
  return language;
}

}  // namespace baton::model::grammar
