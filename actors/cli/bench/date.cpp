#include "actors/cli/bench/date.hpp"

#include <charconv>
#include <ctime>
#include <span>
#include <string_view>

namespace baton::bench {
namespace {

// For strptime, where %b takes "Nov" and "November", and a space takes any number of spaces.
constexpr const char* clear_dates[] = {
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y",  "%d.%m.%y", "%d %b %Y", "%d %b %y",  "%d-%b-%Y",
    "%d-%b-%y", "%d/%b/%Y", "%d/%b/%y", "%d %b, %Y", "%b %d %Y", "%b-%d-%Y", "%b %d, %Y", "%b. %d, %Y"};
constexpr const char* day_first_dates[] = {"%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"};
constexpr const char* month_first_dates[] = {"%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"};

// Moves `rest` past the format, and sets its fields, only if all of it fits.
bool take_format(const char*& rest, const char* format, std::tm& fields) {
  std::tm changed = fields;
  const char* after = strptime(rest, format, &changed);
  if (after == nullptr) return false;
  rest = after;
  fields = changed;
  return true;
}

double take_fraction(const char*& rest) {
  if (*rest != '.' && *rest != ',') return 0;
  const std::string_view after(rest + 1);
  const std::string digits = "0." + std::string(after.substr(0, after.find_first_not_of("0123456789")));
  rest += digits.size() - 1;
  double fraction = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), fraction);
  return fraction;
}

// Reads the time that follows a date, as seconds from midnight in UTC: "T18:17:03.98+01:00", " 6:17 PM" or
// nothing.
std::optional<double> read_time_of_day(const char* rest) {
  if (*rest == '\0') return 0;
  std::tm time{};
  if (*rest != 'T' && *rest != ',' && *rest != ' ') return std::nullopt;
  if (!take_format(++rest, " %H:%M", time)) return std::nullopt;
  const double fraction = take_format(rest, ":%S", time) ? take_fraction(rest) : 0;
  const bool is_pm = take_format(rest, " PM", time) || take_format(rest, " pm", time);
  if (is_pm || take_format(rest, " AM", time) || take_format(rest, " am", time)) {
    if (time.tm_hour > 12) return std::nullopt;
    time.tm_hour = time.tm_hour % 12 + (is_pm ? 12 : 0);
  }
  if (!take_format(rest, " UTC", time)) take_format(rest, " GMT", time);
  take_format(rest, " %z", time);
  if (*rest != '\0') return std::nullopt;
  return static_cast<double>(time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec - time.tm_gmtoff) +
         fraction;
}

std::optional<double> read_as(const char* text, std::span<const char* const> formats) {
  for (const char* format : formats) {
    const char* rest = text;
    std::tm date{};
    // %Y also takes a year of two digits, which %y reads right.
    if (!take_format(rest, format, date) || date.tm_year < 0) continue;
    const int day = date.tm_mday;
    const auto midnight = static_cast<double>(timegm(&date));
    const std::optional<double> time = read_time_of_day(rest);
    // timegm would turn 31 November into 1 December.
    if (time && date.tm_mday == day) return midnight + *time;
  }
  return std::nullopt;
}

}  // namespace

DateReadings read_date(const std::string& text) {
  if (text.find('\0') != text.npos) return {};
  const char* rest = text.c_str();
  std::tm weekday{};
  if (!take_format(rest, "%a, ", weekday)) take_format(rest, "%a ", weekday);
  if (const std::optional<double> seconds = read_as(rest, clear_dates)) return {seconds, seconds};
  return {read_as(rest, day_first_dates), read_as(rest, month_first_dates)};
}

}  // namespace baton::bench
