#include "actors/front/gateway/otel/environment.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>
#include <optional>
#include <stdexcept>

#include "actors/front/gateway/otel/header_list.hpp"
#include "model/text/utf8.hpp"

namespace baton::otel {
namespace {

// What HTTP allows in a header's name.
bool is_token(std::string_view key) {
  return !key.empty() && std::all_of(key.begin(), key.end(), [](char letter) {
    return letter > ' ' && letter <= '~' &&
           std::string_view(R"("(),/:;<=>?@[\]{})").find(letter) == std::string_view::npos;
  });
}

bool has_control_character(std::string_view text) {
  return std::any_of(text.begin(), text.end(), [](unsigned char byte) { return byte < ' ' || byte == 0x7F; });
}

std::optional<std::string> percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const char* digits = text.data() + at + 1;
      if (text.size() - at < 3 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2)
        return std::nullopt;
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::string_view value_of_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Pairs parse_pairs(std::string_view variable, std::string_view list) {
  Pairs pairs;
  int number = 0;
  for (const std::string_view member : members_of(list)) {
    number += 1;
    const auto refusal = [&](std::string_view problem) {
      return std::runtime_error(fmt::format("{}: entry {} {}", variable, number, problem));
    };
    const std::size_t equals = member.find('=');
    const std::string_view key = without_blanks(member.substr(0, equals));
    if (equals == std::string_view::npos || key.empty())
      throw refusal("is not NAME=VALUE; write a comma in a value as %2C");
    if (!model::is_valid_utf8(key) || has_control_character(key))
      throw refusal("has a name that is not text");
    const std::optional<std::string> value = percent_decoded(without_blanks(member.substr(equals + 1)));
    if (!value) throw refusal("has a % without two hexadecimal digits; write a percent sign as %25");
    if (!model::is_valid_utf8(*value) || has_control_character(*value))
      throw refusal("has a value that is not one line of UTF-8 text");
    pairs[std::string(key)] = *value;
  }
  return pairs;
}

Environment read_environment() {
  const auto pairs_in = [](const char* name) { return parse_pairs(name, value_of_variable(name)); };
  const char* for_traces = "OTEL_EXPORTER_OTLP_TRACES_HEADERS";
  const char* headers = value_of_variable(for_traces).empty() ? "OTEL_EXPORTER_OTLP_HEADERS" : for_traces;
  Environment environment{.resource = pairs_in("OTEL_RESOURCE_ATTRIBUTES"), .headers = pairs_in(headers)};
  for (const auto& [name, value] : environment.headers) {
    if (!is_token(name))
      throw std::runtime_error(fmt::format("{}: a header's name has a character that HTTP forbids", headers));
  }
  if (const std::string_view name = value_of_variable("OTEL_SERVICE_NAME"); !name.empty())
    environment.resource["service.name"] = model::valid_utf8(name);
  environment.resource.emplace("service.name", "baton");
  return environment;
}

}  // namespace baton::otel
