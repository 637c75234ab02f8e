// OpenTelemetry's headers and variables. An input is a `traceparent`, a `tracestate` and a variable's list of
// pairs, with a line break between them.
#include "actors/front/gateway/otel/trace_context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "actors/front/gateway/otel/environment.hpp"
#include "model/text/utf8.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

// The grammar of W3C, as a second source.
bool check_traceparent(std::string_view header) {
  static const std::regex form(
      R"((?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-?))");
  std::string text(header);
  text.erase(text.find_last_not_of(" \t") + 1).erase(0, text.find_first_not_of(" \t"));
  const std::string start = text.substr(0, 56);
  std::smatch parts;
  const bool is_valid = std::regex_match(start, parts, form) && (parts[1] != "00" || parts[5] == "");
  const std::optional<otel::Parent> parent = otel::parse_traceparent(header);
  require(parent.has_value() == is_valid, "a traceparent is taken if and only if it fits the grammar");
  if (!parent) return false;
  require(parts[2] == fmt::format("{:02x}", fmt::join(parent->trace_id, "")) &&
              parts[3] == fmt::format("{:02x}", fmt::join(parent->span_id, "")) &&
              parent->flags == std::stoi(parts[4], nullptr, 16) % 4,
          "the ids and flags are those of the header");
  return true;
}

void check_tracestate(std::string_view header) {
  static const std::regex form(R"([a-z0-9][a-z0-9_*/@-]*=[ -<>-~]*[!-<>-~])");
  const std::string state = otel::parse_tracestate(header);
  require(state.size() <= 512 && std::count(state.begin(), state.end(), ',') < 32,
          "a state is within its limits");
  require(otel::parse_tracestate(state) == state, "the next server would pass the state on as it is");
  for (std::string_view rest = state; !rest.empty();) {
    const std::string member(take_until(rest, ","));
    require(std::regex_match(member, form), "each member fits the grammar");
    require(header.find(member) != std::string_view::npos, "the members are the header's, in its order");
    header.remove_prefix(header.find(member) + member.size());
  }
}

void check_pairs(std::string_view list) {
  otel::Pairs pairs;
  try {
    pairs = otel::parse_pairs("VARIABLE", list);
  } catch (const std::runtime_error& error) {
    return require(mentions(error, "VARIABLE: entry "), "a refusal names its variable");
  }
  std::string encoded;
  for (const auto& [key, value] : pairs) {
    require(model::is_valid_utf8(key) && model::is_valid_utf8(value), "pairs are UTF-8");
    require((key + value).find_first_of(std::string("\r\n\0", 3)) == std::string::npos, "a pair is one line");
    encoded += "," + key + "=";
    for (const unsigned char byte : value) encoded += fmt::format("%{:02X}", byte);
  }
  require(otel::parse_pairs("VARIABLE", encoded) == pairs, "percent-encoding makes no difference");
}

Verdict check_trace_context(std::string_view input) {
  const bool has_parent = check_traceparent(take_until(input, "\n"));
  check_tracestate(take_until(input, "\n"));
  check_pairs(input);
  return has_parent ? Verdict::accepted : Verdict::refused;
}

}  // namespace

Target trace_context_target() {
  const std::string ids = "-0123456789abcdef0123456789abcdef-00000000000000a1-";
  const std::string long_value(200, 'v');
  return {
      .check = check_trace_context,
      .seeds = {"00" + ids + "01\nrojo=00f067aa, team@site=a b\nAuthorization=Basic%20eA==, site = Z%C3%BC",
                " 7f" + ids + "fe-more\n" + fmt::format("a={0},b=1,c={0},d={0}\nkey=", long_value)},
      .words = words_of("00 ff - 0000000000000000 , = @ % %0A %FF %2C \t \n \xC3\xA9 ,k=v")};
}

}  // namespace baton::fuzz
