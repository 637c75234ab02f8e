#include "config/origins.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <regex>

namespace baton::config {
namespace {

constexpr std::string_view example_origin = "https://app.example";
constexpr std::size_t longest_origin = 300;

// Why this text, in lower case, is no origin. Empty if nothing more can be said than that.
std::string_view origin_advice(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (text == "null" || text.starts_with("file:"))
    return "; any site can pose as a page from a file, so serve the page from a web server";
  if (has(",")) return "; put each origin in quotes of its own";
  if (has("*")) return R"(; list each origin in full, or write "*" alone for all)";
  if (!has("://")) return "; start it with https:// or http://";
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter > 127; }))
    return "; write an international name in its xn-- form";
  return {};
}

std::string origin_of(const std::string& written, const Value& value) {
  static const std::regex form(
      R"( *([a-z][a-z0-9+.-]*)://([\w.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?([/?#][^ ,]*)? *)");
  if (written == "*") return written;
  if (written.find('@') != std::string::npos) value.fail("has a URL with a user in it, which no origin has");
  std::string text = written;
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  std::smatch parts;
  if (text.size() > longest_origin || text.starts_with("file:") || !std::regex_match(text, parts, form)) {
    value.fail(fmt::format("has {}, which is not an origin such as {}{}", quote(written),
                           quote(example_origin), origin_advice(text)));
  }
  std::string origin = parts.str(1) + "://" + parts.str(2);
  if (parts[3].matched) {
    const int port = std::stoi(parts.str(3));
    if (port < 1 || port > 65535)
      value.fail(fmt::format("has {}, whose port is not from 1 to 65535", quote(written)));
    const bool is_default = (parts[1] == "https" && port == 443) || (parts[1] == "http" && port == 80);
    if (!is_default) origin += fmt::format(":{}", port);
  }
  // To drop the path would allow more pages than the user has named.
  if (parts[4].matched && parts[4] != "/") {
    value.fail(fmt::format("has {}, but an origin has no path; write {} to allow all of that site's pages",
                           quote(written), quote(origin)));
  }
  return origin;
}

}  // namespace

std::vector<std::string> origins_of(const Value& value) {
  std::vector<std::string> origins;
  if (value.is_empty_list()) return origins;
  for (const std::string& written : value.texts(example_origin)) origins.push_back(origin_of(written, value));
  return origins;
}

}  // namespace baton::config
