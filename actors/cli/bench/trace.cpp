#include "actors/cli/bench/trace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/tokenizer.hpp>
#include <cctype>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "actors/cli/bench/date.hpp"
#include "actors/cli/client/number.hpp"
#include "model/text/utf8.hpp"

namespace baton::bench {
namespace {

using nlohmann::json;

constexpr double latest_time = 1e15;

std::string trim(std::string_view text) {
  constexpr std::string_view spaces = " \t";
  const std::size_t first = text.find_first_not_of(spaces);
  if (first == text.npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(spaces) - first + 1));
}

std::runtime_error bad_value(std::string_view name, std::string_view value, std::string_view expected) {
  return std::runtime_error(fmt::format("{} is {:?}, which is not {}", name, value.substr(0, 60), expected));
}

// Data frames write whole numbers as 12.0.
int read_length(std::string_view name, std::string_view text) {
  const auto length = read_number<double>(text, 0, most_tokens);
  if (!length || *length != std::floor(*length)) {
    throw bad_value(name, text, fmt::format("a whole number from 0 to {}", most_tokens));
  }
  if (text.size() <= 7 && text.ends_with(".000")) {
    throw bad_value(name, text, "clear: the point could mark decimals or thousands");
  }
  return static_cast<int>(*length);
}

std::string mooncake_field(const json& row, const char* name) {
  if (!row.contains(name)) throw std::runtime_error(fmt::format("{} is missing", name));
  const json& value = row[name];
  if (value.is_structured()) throw std::runtime_error(fmt::format("{} is not a number", name));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::vector<std::uint64_t> mooncake_blocks(const json& row) {
  const auto ids = row.find("hash_ids");
  if (ids == row.end() || ids->is_null()) return {};
  const auto is_whole = [](const json& id) {
    constexpr double most_exact = 0x1p53;
    if (!id.is_number_float()) return id.is_number_integer();
    const double number = id.get<double>();
    return number >= 0 && number < most_exact && number == std::floor(number);
  };
  if (!ids->is_array() || !std::all_of(ids->begin(), ids->end(), is_whole)) {
    throw std::runtime_error("hash_ids is not a list of whole numbers");
  }
  return ids->get<std::vector<std::uint64_t>>();
}

Arrival read_mooncake_row(const std::string& line) {
  const json row = json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!row.is_object()) throw std::runtime_error("the line is not one JSON object");
  const std::string time = mooncake_field(row, "timestamp");
  const auto milliseconds = read_number(time, 0.0, latest_time);
  if (!milliseconds) throw bad_value("timestamp", time, "a time in milliseconds");
  return {.at = *milliseconds / 1000,
          .prompt_tokens = read_length("input_length", mooncake_field(row, "input_length")),
          .output_tokens = read_length("output_length", mooncake_field(row, "output_length")),
          .blocks = mooncake_blocks(row)};
}

std::vector<std::string> split_cells(const std::string& line, char separator) {
  const boost::escaped_list_separator<char> rules("", std::string(1, separator), "\"");
  std::vector<std::string> cells;
  for (const std::string& cell : boost::tokenizer(line, rules)) cells.push_back(trim(cell));
  return cells;
}

// "Context Tokens", "context_tokens" and "ContextTokens" name the same column.
std::string column_key(std::string_view name) {
  std::string key;
  for (const unsigned char letter : name) {
    if (letter != ' ' && letter != '_' && letter != '-') key += static_cast<char>(std::tolower(letter));
  }
  return key;
}

struct AzureRow {
  Arrival arrival;  // Without its time, which may depend on the other rows.
  DateReadings time;
  std::string time_text;
  int line = 0;
};

class AzureColumns {
 public:
  // None unless this line names a column. Throws if it names only some of them.
  static std::optional<AzureColumns> from_header(const std::string& line) {
    for (const char separator : {',', ';', '\t'}) {
      AzureColumns columns(line, separator);
      const auto is_missing = [&columns](const char* name) {
        return columns.find(name) == columns.names_.size();
      };
      if (std::ranges::all_of(needed, is_missing)) continue;
      const auto* missing = std::ranges::find_if(needed, is_missing);
      if (missing != needed.end())
        throw std::runtime_error(fmt::format("the header has no column {}", *missing));
      return columns;
    }
    return std::nullopt;
  }

  AzureRow read_row(const std::string& line, int number) const {
    std::vector<std::string> cells = split_cells(line, separator_);
    while (cells.size() > names_.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() > names_.size() || cells.size() <= std::max({time_, prompt_, output_})) {
      throw std::runtime_error(fmt::format("the row has {} cells, not {}", cells.size(), names_.size()));
    }
    const std::optional<double> seconds = read_number(cells[time_], 0.0, latest_time);
    const DateReadings time = seconds ? DateReadings{seconds, seconds} : read_date(cells[time_]);
    if (!time.day_first && !time.month_first) {
      throw bad_value(names_[time_], cells[time_], "like 2023-11-16 18:17:03.98, or in seconds");
    }
    const Arrival lengths{.prompt_tokens = read_length(names_[prompt_], cells[prompt_]),
                          .output_tokens = read_length(names_[output_], cells[output_])};
    return {lengths, time, cells[time_], number};
  }

 private:
  static constexpr std::array needed = {"TIMESTAMP", "ContextTokens", "GeneratedTokens"};

  AzureColumns(const std::string& header, char separator)
      : separator_(separator), names_(split_cells(header, separator)) {}

  std::size_t find(const char* name) const {
    const auto matches = [name](const std::string& cell) { return column_key(cell) == column_key(name); };
    return std::find_if(names_.begin(), names_.end(), matches) - names_.begin();
  }

  char separator_;
  std::vector<std::string> names_;
  std::size_t time_ = find(needed[0]);
  std::size_t prompt_ = find(needed[1]);
  std::size_t output_ = find(needed[2]);
};

struct Line {
  int number = 0;
  std::string text;
};

// A line ends in LF, CRLF or CR. Leaves out blank lines, and a spreadsheet's empty rows.
std::vector<Line> read_lines(const std::string& path) {
  std::ifstream file(path);
  std::vector<Line> lines;
  int number = 0;
  for (std::string until_feed; std::getline(file, until_feed);) {
    until_feed = model::without_byte_order_mark(until_feed);
    if (!until_feed.ends_with('\r')) until_feed += '\r';
    std::istringstream pieces(until_feed);
    for (std::string text; std::getline(pieces, text, '\r');) {
      ++number;
      if (text.find_first_not_of(" \t,;\"") != text.npos) lines.push_back({number, text});
    }
  }
  if (!file.eof()) throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  return lines;
}

std::runtime_error error_at(const std::string& path, int line, std::string_view cause) {
  return std::runtime_error(fmt::format("{}:{}: {}", path, line, cause));
}

// A spreadsheet may save a date as its days since 1900, such as 45246.76184. Read as seconds, a day's
// requests would come within one second.
bool are_day_numbers(const std::vector<AzureRow>& rows) {
  constexpr double year_2010 = 40179;
  constexpr double year_2040 = 51136;
  const auto is_in_range = [](const AzureRow& row) {
    return read_number(row.time_text, year_2010, year_2040).has_value();
  };
  const auto has_time_of_day = [](const AzureRow& row) {
    return row.time_text.size() >= std::strlen("45246.7618");
  };
  return std::ranges::all_of(rows, is_in_range) && std::ranges::any_of(rows, has_time_of_day);
}

// One date such as 16/11/2023 tells, for the whole file, that the day comes before the month.
std::vector<Arrival> with_times(const std::vector<AzureRow>& rows, const std::string& path) {
  const auto day_first =
      std::ranges::find_if(rows, [](const AzureRow& row) { return !row.time.month_first; });
  const auto month_first =
      std::ranges::find_if(rows, [](const AzureRow& row) { return !row.time.day_first; });
  const auto refuse = [&](const AzureRow& row, const std::string& problem) {
    return error_at(path, row.line,
                    fmt::format("TIMESTAMP is {:?}, which {}; save the dates with the year first",
                                row.time_text.substr(0, 60), problem));
  };
  if (day_first != rows.end() && month_first != rows.end()) {
    throw refuse(*month_first,
                 fmt::format("has the month first, but line {} has the day first", day_first->line));
  }
  if (are_day_numbers(rows))
    throw refuse(rows.front(), "could be seconds or a spreadsheet's number of a day");
  const bool is_order_known = day_first != rows.end() || month_first != rows.end();
  std::vector<Arrival> arrivals;
  for (const AzureRow& row : rows) {
    if (!is_order_known && row.time.day_first != row.time.month_first) {
      throw refuse(
          row,
          "is not like 2023-11-16, and is ambiguous: no row shows whether the day or the month comes first");
    }
    arrivals.push_back(row.arrival);
    arrivals.back().at = day_first != rows.end() ? *row.time.day_first : *row.time.month_first;
  }
  return arrivals;
}

std::vector<Arrival> read_rows(const std::string& path) {
  const std::vector<Line> lines = read_lines(path);
  if (lines.empty()) return {};
  const bool is_json = trim(lines.front().text).starts_with('{');
  std::optional<AzureColumns> columns;
  std::vector<Arrival> rows;
  std::vector<AzureRow> table;
  for (const Line& line : lines) {
    try {
      if (is_json) {
        rows.push_back(read_mooncake_row(line.text));
      } else if (columns) {
        table.push_back(columns->read_row(line.text, line.number));
      } else {
        columns = AzureColumns::from_header(line.text);  // A title may come before the header.
      }
    } catch (const std::runtime_error& error) {
      throw error_at(path, line.number, error.what());
    }
  }
  if (is_json) return rows;
  if (columns) return with_times(table, path);
  if (trim(lines.front().text).starts_with('[')) {
    throw error_at(path, lines.front().number,
                   "this is a JSON array; put one object on each line, as `jq -c '.[]'` does");
  }
  throw error_at(path, lines.front().number,
                 "a trace is UTF-8 text with a JSON object on each line, or with the columns TIMESTAMP, "
                 "ContextTokens and GeneratedTokens");
}

}  // namespace

std::vector<Arrival> read_trace(const std::string& path) {
  std::vector<Arrival> rows = read_rows(path);
  if (rows.empty()) throw std::runtime_error(path + " has no requests");
  std::stable_sort(rows.begin(), rows.end(), [](const Arrival& a, const Arrival& b) { return a.at < b.at; });
  const double start = rows.front().at;
  for (Arrival& row : rows) row.at -= start;
  return rows;
}

}  // namespace baton::bench
