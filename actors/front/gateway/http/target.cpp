#include "actors/front/gateway/http/target.hpp"

#include <fmt/core.h>

#include <charconv>

namespace baton::http {
namespace {

bool is_among(std::string_view item, std::string_view list, std::string_view separator) {
  const auto enclosed = [&](std::string_view text) { return fmt::format("{0}{1}{0}", separator, text); };
  return enclosed(list).find(enclosed(item)) != std::string::npos;
}

}  // namespace

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  while (!target.empty()) {
    unsigned char byte = 0;
    const char* digits = target.data() + 1;
    const bool escape = target.size() >= 3 && target.front() == '%' &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += escape ? static_cast<char>(byte) : target.front();
    target.remove_prefix(escape ? 3 : 1);
  }
  return path;
}

bool has_in_query(std::string_view target, std::string_view pair) {
  const std::size_t mark = target.find('?');
  return mark != std::string_view::npos && is_among(pair, target.substr(mark + 1), "&");
}

bool require_method(std::string_view methods, const Request& request, Channel& channel) {
  if (is_among(request.method, methods, ", ")) return true;
  const ApiError error(405, "method_not_allowed",
                       fmt::format("This path takes {}, not {}.", methods, excerpt(request.method)));
  send_error(channel, error, fmt::format("Allow: {}\r\n", methods));
  return false;
}

}  // namespace baton::http
