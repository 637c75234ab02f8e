// CORS: which web pages may call the API, and the headers that tell their browsers so.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/http/shared_text.hpp"

namespace baton::http {

// The headers that say which page has sent a request. Each is empty if the request lacks it.
struct BrowserHead {
  std::string_view origin;
  std::string_view fetch_site;  // Sec-Fetch-Site. Browsers send it only over https, and to localhost.
  std::string_view host;
  std::string_view forwarded_host;
  // It has a key or a JSON body, which no browser sends to another origin before a preflight has allowed it.
  bool needs_preflight = false;
  bool is_preflight = false;
  std::string_view requested_headers;
  bool requests_private_network = false;
};

// Lives on the I/O thread.
class Cors {
 public:
  // The text for the constructor. Each origin is "*", or is spelled as browsers spell it.
  static std::string text_of(const std::vector<std::string>& origins);

  explicit Cors(std::shared_ptr<SharedText> origins) : shared_(std::move(origins)) {}

  // Throws a 403 if the request comes from a page that may not call the API.
  void screen(const BrowserHead& head);
  // For the response, whatever its status. Each line ends in CRLF.
  std::string headers_for(const BrowserHead& head);

 private:
  // The entry of the list that allows this origin. Empty if none does.
  std::string_view entry_for(std::string_view origin);

  std::shared_ptr<SharedText> shared_;
  std::vector<std::string> origins_;
};

}  // namespace baton::http
