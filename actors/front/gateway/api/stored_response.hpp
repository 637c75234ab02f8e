// Serves GET and DELETE of /v1/responses/ID.
#pragma once

#include <fmt/core.h>

#include "actors/front/gateway/api/services.hpp"
#include "actors/front/gateway/http/json_text.hpp"
#include "actors/front/gateway/http/later.hpp"
#include "actors/front/gateway/http/target.hpp"

namespace baton::http {

inline std::shared_ptr<Exchange> respond_with_stored(const std::string& id, const Request& request,
                                                     const Services& services, Channel& channel) {
  if (has_in_query(request.target, "stream=true")) {
    send_error(channel, unsupported_field("stream", "a stored response comes whole"));
    return nullptr;
  }
  const bool deletes = request.method == "DELETE";
  const auto page_for = [id, deletes, budget = services.budget](const StoredText& text) -> Page {
    if (deletes)
      return {200, "application/json",
              fmt::format(R"({{"id":{},"object":"response","deleted":true}})", json_string(id))};
    // The connection counts the memory once it has the page.
    const Use use = use_for_body(text.bytes());
    if (!MemoryLease(budget).try_resize(text.bytes(), use))
      return out_of_memory(text.bytes(), use, *budget).page();
    return {200, "application/json", text.text()};
  };
  const auto source = [&](const std::function<void(Page)>& send) {
    services.responses.look_up(
        {services.tenant.name, id, deletes ? StoredPart::nothing : StoredPart::document, services.budget,
         std::make_shared<MemoryLease>(services.budget), /*copies=*/0},
        [id, page_for, send](const StoredTextPtr& text, const std::optional<ApiError>& error) {
          send(text ? page_for(*text) : error.value_or(response_not_found(id, "")).page());
        });
  };
  // The lookup ends on the I/O thread. So the page goes to the connection at once, and is never held
  // uncounted.
  return respond_later(
      source, [](const std::function<void()>& task) { task(); }, channel);
}

}  // namespace baton::http
