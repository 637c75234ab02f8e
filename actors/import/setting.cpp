#include "actors/import/setting.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "config/value.hpp"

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

std::string Setting::text(std::size_t index) const {
  if (index >= values.size()) fail("has no value");
  const Word& value = values[index];
  if (!value.unknown.empty()) {
    fail("depends on " + config::quote(value.unknown) +
         ", whose value is not in the text; set it above the command, or write the value out");
  }
  if (value.text.starts_with("“") || value.text.starts_with("‘")) fail("has curly quotes; use \" or '");
  return value.text;
}

double Setting::number(std::size_t index) const {
  const std::string digits = text(index);
  const char* end = digits.data() + digits.size();
  double count = 0;
  const auto [rest, error] = std::from_chars(digits.data(), end, count);
  const Suffix* suffix = std::ranges::find(suffixes, std::string_view(rest, end), &Suffix::name);
  const bool is_number = error == std::errc() && suffix != std::end(suffixes);
  if (!is_number || !std::isfinite(count)) fail("must be a number, not " + config::quote(digits));
  if (std::abs(count * suffix->worth) > largest_number) fail("is too large");
  return count * suffix->worth;
}

std::int64_t Setting::whole(std::size_t index) const {
  const double value = number(index);
  constexpr double rounding = 1e-6;  // 1.001k is not exactly 1001.
  if (std::abs(value - std::round(value)) > rounding) {
    fail("must be a whole number, not " + config::quote(text(index)));
  }
  return std::llround(value);
}

std::int64_t Setting::clamp(std::int64_t value, std::int64_t least, std::int64_t most) {
  const std::int64_t nearest = std::clamp(value, least, most);
  if (nearest != value) remark = "The nearest that baton takes is " + std::to_string(nearest) + ".";
  return nearest;
}

std::string Setting::shown() const {
  const bool may_be_secret = matches(name, "*key* *password* *secret* *-token *-url *-config *-descriptor");
  if (kind == Kind::variable || may_be_secret) return written;
  std::string all = written;
  for (const Word& value : values) all += " " + value.text;
  return all;
}

void Setting::fail(const std::string& problem) const {
  place.fail(excerpt(written) + " " + problem);
}

}  // namespace baton::sglang
