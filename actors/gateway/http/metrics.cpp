#include "actors/gateway/http/metrics.hpp"

#include <fmt/core.h>

namespace baton::http {
namespace {

constexpr std::string_view page =
    R"(# HELP baton_prompt_tokens_total Prompt tokens of the requests that got a token.
# TYPE baton_prompt_tokens_total counter
baton_prompt_tokens_total {}
# HELP baton_cached_tokens_total Those of them that came from the prefix cache.
# TYPE baton_cached_tokens_total counter
baton_cached_tokens_total{{tier="device"}} {}
baton_cached_tokens_total{{tier="host"}} {}
baton_cached_tokens_total{{tier="storage"}} {}
)";

}  // namespace

void send_metrics(const Cluster& cluster, Channel& channel) {
  const PromptTokens tokens = cluster.prompt_tokens();
  channel.send({.content_type = "text/plain; version=0.0.4; charset=utf-8"},
               fmt::format(page, tokens.all, tokens.from_device, tokens.from_host, tokens.from_storage));
}

}  // namespace baton::http
