#include "model/text/grammar/schema/formats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/regex.hpp"

namespace baton::model::grammar {
namespace {

using Patterns = std::map<std::string, std::string>;

constexpr int longest_host_name = 253;

// pydantic or zod emits these formats, and checks them by a table, a checksum or a parser of its own.
constexpr std::array<std::string_view, 5> unwritable_formats{"color", "credit_card", "jwt", "multi-host-uri",
                                                             "zoneinfo"};

// RFC 3339.
void add_times(Patterns& patterns) {
  const std::string multiple_of_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string leap_day = fmt::format("([0-9][0-9]{0}|{0}00)-02-29", multiple_of_four);
  const std::string other_day =
      "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
  const std::string minute = "([01][0-9]|2[0-3]):[0-5][0-9]";
  patterns["date"] = fmt::format("((?!0000)[0-9]{{4}}-({})|{})", other_day, leap_day);
  patterns["time"] = fmt::format(R"({0}:[0-5][0-9](\.[0-9]{{1,9}})?(Z|[+-]{0}))", minute);
  patterns["date-time"] = patterns["date"] + "T" + patterns["time"];

  const std::string count = "[0-9]{1,6}";
  const std::string days = fmt::format("({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)", count);
  const std::string hours = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", count);
  patterns["duration"] = fmt::format("P({0}({1})?|{1}|{2}W)", days, hours, count);
}

// Eight groups, or at most seven around one "::".
std::string ipv6_pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    pattern += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  }
  return "(" + pattern + ")";
}

// The bits past the prefix are zeros.
void add_networks(Patterns& patterns, const std::string& octet) {
  std::string ipv4 = R"(0\.0\.0\.0/0)";
  for (int prefix = 1; prefix <= 32; ++prefix) {
    const int whole = (prefix - 1) / 8;
    std::string last = "0";
    const int step = 1 << (8 * whole + 8 - prefix);
    for (int value = step; value < 256; value += step) last += fmt::format("|{}", value);
    ipv4 += fmt::format(R"(|({}\.){{{}}}({})(\.0){{{}}}/{})", octet, whole, last, 3 - whole, prefix);
  }
  std::string ipv6 = "::/0";
  for (int prefix = 16; prefix <= 128; ++prefix) {
    ipv6 += fmt::format("|([0-9a-fA-F]{{1,4}}:){{1,{}}}:/{}", std::min(prefix / 16, 7), prefix);
  }
  patterns["ipv4network"] = ipv4;
  patterns["ipv6network"] = ipv6;
  patterns["ipvanynetwork"] = ipv4 + "|" + ipv6;
}

void add_addresses(Patterns& patterns) {
  const std::string octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
  const std::string ipv4 = patterns["ipv4"] = fmt::format(R"({0}(\.{0}){{3}})", octet);
  const std::string ipv6 = patterns["ipv6"] = fmt::format("({}|::[fF]{{4}}:{})", ipv6_pattern(), ipv4);
  patterns["ipvanyaddress"] = ipv4 + "|" + ipv6;
  patterns["ipv4interface"] = ipv4 + "/(3[0-2]|[12]?[0-9])";
  patterns["ipv6interface"] = ipv6 + "/(12[0-8]|1[01][0-9]|[1-9]?[0-9])";
  patterns["ipvanyinterface"] = patterns["ipv4interface"] + "|" + patterns["ipv6interface"];

  add_networks(patterns, octet);

  // Two hyphens may start Punycode, which no regex can check.
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  patterns["hostname"] = fmt::format(R"({0}(\.{0})*)", label);
  patterns["idn-hostname"] = "(?!.*--)" + patterns["hostname"];
  const std::string atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
  patterns["email"] = patterns["idn-email"] =
      fmt::format(R"({0}(\.{0})*@([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\.)+[a-zA-Z]{{2,}})", atom);
  patterns["name-email"] = fmt::format(R"({0}|\w+( \w+)* <{0}>)", patterns["email"]);
}

// RFC 3986, 3987 and 6570. `letters` are those allowed beyond ASCII.
void add_references(Patterns& patterns, const std::string& name, const std::string& letters) {
  const auto plain_or = [&](std::string_view more) {
    return fmt::format("([a-zA-Z0-9._~!$&'()*+,;={}{}-]|%[0-9a-fA-F]{{2}})", letters, more);
  };
  const std::string segments = plain_or(":@/") + "*";
  const std::string authority = fmt::format(R"(//({}*@)?({}+|\[{}\])(:[0-9]{{1,5}})?(/{})?)", plain_or(":"),
                                            plain_or(""), ipv6_pattern(), segments);
  const std::string ending = fmt::format(R"((\?{0}*)?(#{0}*)?)", plain_or(":@/?"));
  const std::string absolute = patterns[name] = fmt::format(
      "[a-zA-Z][a-zA-Z0-9+.-]*:({0}|///{1}|/?{2}{1}){3}", authority, segments, plain_or(":@"), ending);
  patterns[name + "-reference"] =
      fmt::format("{0}|({1}|(?!//){2}*(/{3})?){4}", absolute, authority, plain_or("@"), segments, ending);
}

void add_identifiers(Patterns& patterns) {
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version,
                       variant);
  };
  patterns["uuid"] = uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
  for (int version = 1; version <= 8; ++version) {
    patterns[fmt::format("uuid{}", version)] = uuid(std::to_string(version), "[89abAB]");
  }
  const auto base64 = [](std::string_view digit) {
    return fmt::format("({0}{{4}})*({0}[AQgw]==|{0}{{2}}[AEIMQUYcgkosw048]=)?", digit);
  };
  patterns["base64"] = base64("[a-zA-Z0-9+/]");
  patterns["base64url"] = base64("[a-zA-Z0-9_-]");
  patterns["fraction"] = "-?[0-9]+(/[1-9][0-9]*)?";
  patterns["json-pointer"] = "(/([^~]|~[01])*)?";
  patterns["relative-json-pointer"] = "(0|[1-9]{1,4}0?)(#|" + patterns["json-pointer"] + ")";
  patterns["uri-template"] =
      R"(([a-zA-Z0-9!#$&()*+,./:;=?@_~-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)";
}

// The set of valid regexes is not a regular language, so this pattern allows only regexes without nested
// groups.
std::string regex_pattern() {
  const std::string escape = R"(\\[dDwWsSnt^$\\.*+?()\[\]{}|/])";
  const std::string set = fmt::format(R"(\[\^?(a-[fz]|A-[FZ]|[01]-9|[a-zA-Z0-9_ .,:;@%+/]|{})+-?\])", escape);
  const std::string atom = fmt::format(R"(([^\\^$*+?()\[\]{{}}|]|{}|{}))", escape, set);
  const std::string count = R"(([*+?]\??|\{([0-9]{1,3},?|[01],[1-9][0-9]?|[0-9],[1-9][0-9])\})?)";
  return fmt::format(R"((\^|\$|\||({0}|\((\?:)?({0}{1}|\|)*\)){1})*)", atom, count);
}

Patterns all_patterns() {
  Patterns patterns{{"regex", regex_pattern()}};
  add_times(patterns);
  add_addresses(patterns);
  add_references(patterns, "uri", "");
  add_references(patterns, "iri", R"(\u00a1-\ud7ff)");
  add_identifiers(patterns);
  return patterns;
}

}  // namespace

std::optional<Language> format_language(const std::string& name) {
  if (std::ranges::count(unwritable_formats, name) > 0)
    throw Unenforceable(fmt::format("baton has no grammar for {}", name));
  static const Patterns patterns = all_patterns();
  const auto found = patterns.find(name);
  if (found == patterns.end()) return std::nullopt;
  thread_local std::map<std::string, Language> made;  // A hundred tools may have the same format.
  if (const auto known = made.find(name); known != made.end()) return known->second;
  Language language = full_matches(found->second);
  if (name.ends_with("hostname")) language.max_length = longest_host_name;
  return made[name] = language;
}

}  // namespace baton::model::grammar
