#include "actors/gateway/http/routes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "actors/gateway/http/json_text.hpp"
#include "actors/gateway/http/later.hpp"
#include "actors/gateway/http/request_reader.hpp"

namespace baton::http {
namespace {

constexpr std::string_view model_prefix = "/v1/models/";

// Most of the cores belong to the ranks.
std::size_t threads_per_lane() {
  return std::clamp(std::thread::hardware_concurrency() / 4, 1U, 4U);
}

std::mt19937_64 seeded_generator() {
  std::random_device device;
  std::seed_seq seed = {device(), device(), device(), device()};
  return std::mt19937_64(seed);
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

bool require_method(std::string_view method, const Request& request, Channel& channel) {
  if (request.method == method || (method == "GET" && request.method == "HEAD")) return true;
  const ApiError error(405, "method_not_allowed",
                       fmt::format("This path takes {}, not {}.", method, excerpt(request.method)));
  send_error(channel, error, fmt::format("Allow: {}\r\n", method == "GET" ? "GET, HEAD" : method));
  return false;
}

Routes::Routes(Completion::Services services, PageSource metrics)
    : services_(std::move(services)),
      metrics_(std::move(metrics)),
      random_(seeded_generator()),
      small_bodies_(threads_per_lane(), services_.limits.backlog),
      large_bodies_(threads_per_lane(), services_.limits.backlog) {}

std::shared_ptr<Exchange> Routes::handle(Request request, Channel& channel) {
  const std::string path = path_of(request.target);
  if (path == "/v1/chat/completions") return complete(Api::chat, std::move(request), channel);
  if (path == "/v1/completions") return complete(Api::completions, std::move(request), channel);

  if (path == "/health") {
    if (require_method("GET", request, channel)) send_health(channel);
  } else if (path == "/metrics" && metrics_) {
    if (require_method("GET", request, channel)) return respond_later(metrics_, services_.post, channel);
  } else if (path == "/flush_cache") {
    if (request.method == "GET" || require_method("POST", request, channel)) flush_cache(channel);
  } else if (path == "/v1/models") {
    if (require_method("GET", request, channel)) {
      channel.send({}, fmt::format(R"({{"object":"list","data":[{}]}})", model_card()));
    }
  } else if (path.starts_with(model_prefix)) {
    if (require_method("GET", request, channel)) send_model(path.substr(model_prefix.size()), channel);
  } else {
    send_error(channel, {404, "not_found",
                         fmt::format("There is nothing at {}. The paths are /v1/chat/completions, "
                                     "/v1/completions, /v1/models, /health, /metrics and /flush_cache.",
                                     excerpt(path))});
  }
  return nullptr;
}

std::shared_ptr<Exchange> Routes::complete(Api api, Request request, Channel& channel) {
  if (!require_method("POST", request, channel)) return nullptr;
  std::string name = fmt::format("{}-{:016x}", api == Api::chat ? "chatcmpl" : "cmpl", random_());
  WorkerPool& workers = request.body.size() <= small_body_bytes ? small_bodies_ : large_bodies_;
  auto completion = std::make_shared<Completion>(api, std::move(name), services_, channel);
  completion->start(std::move(request), workers);
  return completion;
}

void Routes::send_health(Channel& channel) const {
  Health health = services_.cluster.health();
  if (health.serving) {
    channel.send({}, R"({"status":"ok"})");
  } else {
    send_error(channel, ApiError({.outcome = Outcome::unavailable, .reason = std::move(health.reason)}));
  }
}

void Routes::flush_cache(Channel& channel) const {
  services_.cluster.flush_cache();
  channel.send({.content_type = "text/plain"}, "Cache flushed.\n");
}

void Routes::send_model(std::string_view name, Channel& channel) const {
  const std::string& served = services_.model.served.name;
  if (name == served) {
    channel.send({}, model_card());
  } else {
    send_error(channel, model_not_found(name, served));
  }
}

std::string Routes::model_card() const {
  const ServedModel& served = services_.model.served;
  // Load generators read the tokenizer from `root`.
  return fmt::format(
      R"({{"id":{},"object":"model","created":{},"owned_by":"baton","root":{},"max_model_len":{}}})",
      json_string(served.name), started_, json_string(served.folder.string()), served.max_total_tokens);
}

}  // namespace baton::http
