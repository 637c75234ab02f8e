#include "actors/front/gateway/http/cors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr std::string_view any_origin = "*";

// The star exposes every header. The names are for proxies that allow cookies, where a star means nothing.
constexpr std::string_view exposed_headers =
    "Access-Control-Expose-Headers: Retry-After, X-Request-ID, Request-ID, x-ratelimit-limit-requests, "
    "x-ratelimit-remaining-requests, x-ratelimit-reset-requests, x-ratelimit-limit-tokens, "
    "x-ratelimit-remaining-tokens, x-ratelimit-reset-tokens, *\r\n";

// Sec-Fetch-Site decides if it is there, since it stays true behind a proxy that changes Host. Its "none" is
// for an address that the user has typed.
bool is_from_another_origin(const BrowserHead& head) {
  if (!head.fetch_site.empty()) return head.fetch_site != "same-origin" && head.fetch_site != "none";
  if (head.origin.empty()) return false;
  const auto is_origins_host = [&](std::string_view host) {
    return head.origin.ends_with(fmt::format("://{}", host.substr(0, host.find(','))));
  };
  return !is_origins_host(head.host) && !is_origins_host(head.forwarded_host);
}

bool is_list_of_header_names(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~, ").find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

// Every header that the page asks for is allowed, because each release of an SDK may send new ones. A star
// would not do, since it leaves out Authorization.
std::string preflight_headers(const BrowserHead& head) {
  std::string headers =
      "Access-Control-Allow-Methods: GET, HEAD, POST, PUT, DELETE\r\nAccess-Control-Max-Age: 600\r\n"
      "Vary: Origin, Access-Control-Request-Headers\r\n";
  if (!head.requested_headers.empty() && is_list_of_header_names(head.requested_headers))
    headers += fmt::format("Access-Control-Allow-Headers: {}\r\n", head.requested_headers);
  if (head.requests_private_network) headers += "Access-Control-Allow-Private-Network: true\r\n";
  return headers;
}

}  // namespace

std::string Cors::text_of(const std::vector<std::string>& origins) {
  return fmt::to_string(fmt::join(origins, "\n"));
}

// A browser hides the response from a page that is not allowed, but sends that page's form posts and image
// requests all the same, so they are refused here. A request that needs a preflight and has come anyway is
// from a program that is no browser, or through a proxy that answers preflights itself.
void Cors::screen(const BrowserHead& head) {
  if (!entry_for(head.origin).empty()) return;
  if (!head.is_preflight && (head.needs_preflight || !is_from_another_origin(head))) return;
  throw ApiError(
      403, "origin_not_allowed",
      head.origin.empty()
          ? "A page of another origin may not link to this API or embed it. Type the address in, or "
            "call it with fetch() from an origin in server.cors_origins."
          : fmt::format("Pages of {} may not call this API, since server.cors_origins does not list "
                        "that origin.",
                        printable(head.origin)));
}

std::string Cors::headers_for(const BrowserHead& head) {
  const std::string_view entry = entry_for(head.origin);
  if (entry.empty()) return origins_.empty() ? "" : "Vary: Origin\r\n";
  const std::string allowed = fmt::format("Access-Control-Allow-Origin: {}\r\n", entry);
  return head.is_preflight ? allowed + preflight_headers(head)
                           : fmt::format("{}Vary: Origin\r\n{}", allowed, exposed_headers);
}

std::string_view Cors::entry_for(std::string_view origin) {
  if (const auto text = shared_->take_if_new()) {
    origins_.clear();
    std::istringstream lines(*text);
    for (std::string line; std::getline(lines, line);) origins_.push_back(line);
  }
  const auto entry = std::ranges::find_if(
      origins_, [&](const std::string& each) { return each == origin || each == any_origin; });
  return origin.empty() || entry == origins_.end() ? std::string_view() : *entry;
}

}  // namespace baton::http
