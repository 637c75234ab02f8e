// Reads the dates of a trace, as they are published and as spreadsheets save them.
#pragma once

#include <optional>
#include <string>

namespace baton::bench {

// Seconds since 1970, if the day comes before the month and if it comes after. "16/11/2023" has only the
// first, "01/02/2024" has two different ones, and "2023-11-16" has the same twice.
struct DateReadings {
  std::optional<double> day_first;
  std::optional<double> month_first;
};

// A time of day and a zone may follow the date. Text that is no date has no reading.
DateReadings read_date(const std::string& text);

}  // namespace baton::bench
