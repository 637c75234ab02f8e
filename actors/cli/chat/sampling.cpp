#include "actors/cli/chat/sampling.hpp"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "actors/cli/client/chat_client.hpp"
#include "actors/cli/client/http_pool.hpp"

namespace baton::chat {
namespace {

// The API's default temperature is 1, at which small models ramble and err. docs/performance.md has the
// figures.
constexpr double careful_temperature = 0.2;
constexpr double careful_top_p = 0.9;

constexpr double model_info_seconds = 5;
constexpr std::size_t most_model_info_bytes = 1 << 16;

// False if the server does not say. A server that is down or refuses is reported by the chat's own request.
bool lacks_sampling_defaults(const std::string& url) {
  std::string info_url = api_url(url, "");
  info_url.replace(info_url.rfind("v1/"), std::string::npos, "model_info");
  const char* key = std::getenv("OPENAI_API_KEY");
  bench::HttpPool pool(key == nullptr ? "" : key);
  std::string text;
  bool has_ended = false;
  pool.start(
      0, {.url = info_url,
          .timeout_seconds = model_info_seconds,
          .on_bytes =
              [&](int, std::string_view bytes) { return text.append(bytes).size() < most_model_info_bytes; },
          .on_end = [&](const bench::HttpEnding&) { has_ended = true; }});
  while (!has_ended) pool.wait(1);
  const auto info = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  return info.contains("has_sampling_defaults") && info["has_sampling_defaults"] == false;
}

}  // namespace

nlohmann::json sampling_fields(const std::string& url, const Sampling& asked) {
  auto fields = nlohmann::json::object();
  if (lacks_sampling_defaults(url)) fields = {{"temperature", careful_temperature}, {"top_p", careful_top_p}};
  if (asked.temperature) fields["temperature"] = *asked.temperature;
  if (asked.top_p) fields["top_p"] = *asked.top_p;
  if (asked.seed) fields["seed"] = *asked.seed;
  if (asked.max_tokens) fields["max_tokens"] = *asked.max_tokens;
  return fields;
}

}  // namespace baton::chat
