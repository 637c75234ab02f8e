#include "config/otlp.hpp"

#include <regex>

namespace baton::config {

// The log and the traces show the endpoint, so it must hold no secret. For the same reason, no refusal quotes
// it.
std::string otlp_endpoint_of(const Value& value) {
  constexpr std::size_t longest = 300;
  static const std::regex form(R"(https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?(?:/[\w.~%/-]*)?)");
  std::string url = value.text();
  if (url.find_first_of("@?") != std::string::npos)
    value.fail("may have no user and no query; put credentials in the variable OTEL_EXPORTER_OTLP_HEADERS");
  std::smatch parts;
  if (url.size() > longest || !std::regex_match(url, parts, form))
    value.fail(R"(must be the URL of a collector's OTLP/HTTP receiver, such as "http://127.0.0.1:4318")");
  if (parts[1].matched && (std::stoi(parts[1]) == 0 || std::stoi(parts[1]) > 65535))
    value.fail("must have a port from 1 to 65535");
  return url;
}

}  // namespace baton::config
