#include "actors/bench/trace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/tokenizer.hpp>
#include <cmath>
#include <cstring>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "actors/bench/number.hpp"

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

// Seconds since 1970 of a time such as 2023-11-16 18:17:03.97996, which may have slashes, a T and a zone.
std::optional<double> read_date(const std::string& text) {
  std::tm date{};
  const char* rest = strptime(text.c_str(), text.find('/') == 4 ? "%Y/%m/%d" : "%Y-%m-%d", &date);
  if (rest != nullptr) rest = strptime(*rest == 'T' ? rest + 1 : rest, " %H:%M:%S", &date);
  if (rest == nullptr) return std::nullopt;
  double fraction = 0;
  if (*rest == '.') rest = std::from_chars(rest, text.data() + text.size(), fraction).ptr;
  if (*rest != '\0') rest = strptime(rest, " %z", &date);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const long zone = date.tm_gmtoff;
  return static_cast<double>(timegm(&date) - zone) + fraction;
}

std::vector<std::string> split_cells(const std::string& line, char separator) {
  const boost::escaped_list_separator<char> rules("", std::string(1, separator), "\"");
  std::vector<std::string> cells;
  for (const std::string& cell : boost::tokenizer(line, rules)) cells.push_back(trim(cell));
  return cells;
}

class AzureColumns {
 public:
  // None unless this line names a column. Throws if it names only some of them.
  static std::optional<AzureColumns> from_header(const std::string& line) {
    for (const char separator : {',', ';', '\t'}) {
      const AzureColumns columns(line, separator);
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

  Arrival read_row(const std::string& line) const {
    std::vector<std::string> cells = split_cells(line, separator_);
    while (cells.size() > names_.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() > names_.size() || cells.size() <= std::max({time_, prompt_, output_})) {
      throw std::runtime_error(fmt::format("the row has {} cells, not {}", cells.size(), names_.size()));
    }
    auto seconds = read_date(cells[time_]);
    if (!seconds) seconds = read_number(cells[time_], 0.0, latest_time);
    if (!seconds) throw bad_value(names_[time_], cells[time_], "like 2023-11-16 18:17:03.98, or in seconds");
    return {.at = *seconds,
            .prompt_tokens = read_length(names_[prompt_], cells[prompt_]),
            .output_tokens = read_length(names_[output_], cells[output_])};
  }

 private:
  static constexpr std::array needed = {"TIMESTAMP", "ContextTokens", "GeneratedTokens"};

  AzureColumns(const std::string& header, char separator)
      : separator_(separator), names_(split_cells(header, separator)) {}

  std::size_t find(const char* name) const {
    const auto matches = [name](const std::string& cell) { return strcasecmp(cell.c_str(), name) == 0; };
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
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::ifstream file(path);
  std::vector<Line> lines;
  int number = 0;
  for (std::string until_feed; std::getline(file, until_feed);) {
    if (until_feed.starts_with(byte_order_mark)) until_feed.erase(0, byte_order_mark.size());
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

std::runtime_error error_at(const std::string& path, const Line& line, std::string_view cause) {
  return std::runtime_error(fmt::format("{}:{}: {}", path, line.number, cause));
}

std::vector<Arrival> read_rows(const std::string& path) {
  const std::vector<Line> lines = read_lines(path);
  if (lines.empty()) return {};
  const bool is_json = trim(lines.front().text).starts_with('{');
  std::optional<AzureColumns> columns;
  std::vector<Arrival> rows;
  for (const Line& line : lines) {
    try {
      if (is_json) {
        rows.push_back(read_mooncake_row(line.text));
      } else if (columns) {
        rows.push_back(columns->read_row(line.text));
      } else {
        columns = AzureColumns::from_header(line.text);  // A title may come before the header.
      }
    } catch (const std::runtime_error& error) {
      throw error_at(path, line, error.what());
    }
  }
  if (is_json || columns) return rows;
  if (trim(lines.front().text).starts_with('[')) {
    throw error_at(path, lines.front(),
                   "this is a JSON array; put one object on each line, as `jq -c '.[]'` does");
  }
  throw error_at(path, lines.front(),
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
