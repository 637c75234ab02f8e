// A Page is a complete HTTP response, which any thread may make.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace baton::http {

struct Page {
  int status = 200;
  std::string_view content_type;
  std::string body;
  std::string further_headers;  // Each line ends in CRLF.
};

// A source calls its argument once with the page, from any thread. The source must not block.
using PageSource = std::function<void(std::function<void(Page)>)>;

inline Page healthy_page() {
  return {200, "application/json", R"({"status":"ok"})"};
}

}  // namespace baton::http
