#include "actors/cli/serve/log_format.hpp"

#include <fmt/chrono.h>
#include <spdlog/details/log_msg.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "actors/front/gateway/http/json_text.hpp"

namespace baton::cli {
namespace {

using http::json_string;
using Entry = spdlog::details::log_msg;

std::string_view view_of(spdlog::string_view_t text) {
  return {text.data(), text.size()};
}

int milliseconds_of(const Entry& entry) {
  return static_cast<int>(entry.time.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

// The fields of a message such as "request ID ended: key=value key="a text"", as members of a JSON object.
std::string fields_of(const std::string& message) {
  std::istringstream words(message);
  std::string first;
  std::string id;
  std::string third;
  if (!(words >> first >> id >> third) || first != "request" || third != "ended:") return {};
  std::string members = ",\"request\":" + json_string(id);
  for (std::string key, value; std::getline(words >> std::ws, key, '=');) {
    const bool is_number = std::isdigit(words.peek()) != 0 && key != "tenant";
    words >> std::quoted(value);
    members += fmt::format(",{}:{}", json_string(key), is_number ? value : json_string(value));
  }
  return members;
}

class Formatter final : public spdlog::formatter {
 public:
  Formatter(bool as_json, bool for_journal) : as_json_(as_json), for_journal_(for_journal) {}

  void format(const Entry& entry, spdlog::memory_buf_t& out) override {
    const int priority = entry.level >= spdlog::level::err ? 3 : entry.level == spdlog::level::warn ? 4 : 6;
    const std::string line =
        (for_journal_ ? fmt::format("<{}>", priority) : "") + (as_json_ ? json(entry) : text(entry));
    out.append(line);
  }

  std::unique_ptr<formatter> clone() const override {
    return std::make_unique<Formatter>(as_json_, for_journal_);
  }

 private:
  std::string text(const Entry& entry) const {
    std::string message(view_of(entry.payload));
    std::ranges::replace_if(
        message, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
    if (for_journal_) return fmt::format("{}: {}\n", entry.logger_name, message);
    return fmt::format("{:%F %T}.{:03} {} {}: {}\n", fmt::localtime(spdlog::log_clock::to_time_t(entry.time)),
                       milliseconds_of(entry), spdlog::level::to_string_view(entry.level), entry.logger_name,
                       message);
  }

  static std::string json(const Entry& entry) {
    const std::string message(view_of(entry.payload));
    return fmt::format(
        "{{\"time\":\"{:%FT%T}.{:03}Z\",\"level\":\"{}\",\"process\":\"{}\",\"message\":{}{}}}\n",
        fmt::gmtime(entry.time), milliseconds_of(entry), spdlog::level::to_string_view(entry.level),
        entry.logger_name, json_string(message), fields_of(message));
  }

  bool as_json_;
  bool for_journal_;
};

}  // namespace

std::unique_ptr<spdlog::formatter> make_formatter(const std::string& format, bool for_journal) {
  return std::make_unique<Formatter>(format == "json", for_journal);
}

}  // namespace baton::cli
