#include "actors/cli/import/setting.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace baton::sglang {
namespace {

struct Suffix {
  std::string_view name;
  double worth;
};

constexpr Suffix suffixes[] = {{"", 1},        {"k", 1e3},     {"M", 1e6},     {"G", 1e9},    {"T", 1e12},
                               {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}};
constexpr double largest_number = 1e17;

}  // namespace

const Word& Setting::word(std::size_t index) const {
  if (index >= values.size()) fail("has no value");
  if (values[index].starts_with("“") || values[index].starts_with("‘")) fail("has curly quotes; use \" or '");
  return values[index];
}

std::string Setting::text(std::size_t index) const {
  if (has_unknown(word(index))) {
    fail("depends on " + quoted_excerpt(first_unknown(word(index))) +
         ", whose value is not in the text; set it above the command, or write the value out");
  }
  return word(index);
}

double Setting::number(std::size_t index) const {
  const std::string digits = text(index);
  const char* end = digits.data() + digits.size();
  double count = 0;
  const auto [rest, error] = std::from_chars(digits.data(), end, count);
  const Suffix* suffix = std::ranges::find(suffixes, std::string_view(rest, end), &Suffix::name);
  const bool is_number = error == std::errc() && suffix != std::end(suffixes);
  if (!is_number || !std::isfinite(count)) fail("must be a number, not " + quoted_excerpt(digits));
  if (std::abs(count * suffix->worth) > largest_number) fail("is too large");
  return count * suffix->worth;
}

std::int64_t Setting::whole(std::size_t index) const {
  const double value = number(index);
  constexpr double rounding = 1e-6;  // 1.001k is not exactly 1001.
  if (std::abs(value - std::round(value)) > rounding) {
    fail("must be a whole number, not " + quoted_excerpt(text(index)));
  }
  return std::llround(value);
}

std::int64_t Setting::clamp(std::int64_t value, std::int64_t least, std::int64_t most) {
  const std::int64_t nearest = std::clamp(value, least, most);
  if (nearest != value) remark = "The nearest that baton takes is " + std::to_string(nearest) + ".";
  return nearest;
}

bool Setting::is_true() const {
  return is_one_of(lower_case(text()), {"1", "true", "yes", "y"});
}

bool Setting::may_be_secret() const {
  return is_secret_name(name) || matches(name, "*key* *-url *-config *-descriptor *header*");
}

std::string Setting::shown() const {
  if (kind == Kind::variable || may_be_secret() || values.empty()) return written;
  return written + " " + join(values);
}

void Setting::fail(const std::string& problem) const {
  place.fail(excerpt(written) + " " + problem);
}

}  // namespace baton::sglang
