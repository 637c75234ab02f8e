// Reads the dates of a trace, as they are published and as spreadsheets save them.
#pragma once

#include <optional>
#include <string>

namespace baton::bench {

// A date as seconds since 1970, read with the day before the month and with the month before the day.
// "16/11/2023" has only the first reading, "01/02/2024" has two different readings, and "2023-11-16" has the
// same reading twice.
struct DateReadings {
  std::optional<double> day_first;
  std::optional<double> month_first;
};

// A time of day and a zone may follow the date. Text that is not a date has no reading.
DateReadings read_date(const std::string& text);

}  // namespace baton::bench
