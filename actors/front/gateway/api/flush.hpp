// Serves /flush_cache and SGLang's routes that clear storage. Each responds once every node is done.
#pragma once

#include "actors/front/gateway/api/services.hpp"
#include "actors/front/gateway/http/later.hpp"

namespace baton::http {

inline Page flush_page(Flushed tiers, const std::string& error) {
  if (!error.empty())
    return ApiError({.outcome = Outcome::unavailable, .reason = "The flush is not done: " + error + "."})
        .page();
  return {200, "text/plain", tiers == Flushed::memory ? "Cache flushed.\n" : "Storage cleared.\n"};
}

inline std::shared_ptr<Exchange> respond_to_flush(Flushed tiers, const Services& services, Channel& channel) {
  const auto source = [&](const std::function<void(Page)>& send) {
    services.cluster.flush_cache(tiers,
                                 [tiers, send](const std::string& error) { send(flush_page(tiers, error)); });
  };
  return respond_later(source, services.post, channel);
}

}  // namespace baton::http
