#include "actors/observe/monitor/admin_server.hpp"

#include "actors/front/gateway/http/later.hpp"
#include "actors/front/gateway/http/target.hpp"
#include "actors/observe/monitor/status_page.hpp"

namespace baton::monitor {
namespace {

constexpr std::size_t memory_bytes = 64 << 20;
constexpr std::string_view timeline_prefix = "/timeline/";

// The page loads nothing from elsewhere.
constexpr const char* page_headers =
    "Content-Security-Policy: default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'\r\n";

}  // namespace

AdminServer::AdminServer(int socket, Pages& pages)
    : pages_(pages), loop_(socket, limits_, std::make_shared<http::MemoryBudget>(memory_bytes)) {
  loop_.start({.handle = [this](const http::Request& request, http::Channel& channel) {
    return handle(request, channel);
  }});
}

std::shared_ptr<http::Exchange> AdminServer::handle(const http::Request& request, http::Channel& channel) {
  if (!http::require_method("GET, HEAD", request, channel)) return nullptr;
  const std::string path = http::path_of(request.target);
  if (path == "/metrics") return respond_later(pages_.metrics(true), loop_.poster(), channel);
  if (path == "/status") return respond_later(pages_.status(), loop_.poster(), channel);
  if (path.starts_with(timeline_prefix)) {
    return respond_later(pages_.timeline(path.substr(timeline_prefix.size())), loop_.poster(), channel);
  }
  if (path == "/") {
    channel.send({.content_type = "text/html; charset=utf-8", .further_headers = page_headers}, status_page);
  } else {
    send_error(channel, {404, "not_found", "The paths are /, /status, /timeline/ID and /metrics."});
  }
  return nullptr;
}

}  // namespace baton::monitor
