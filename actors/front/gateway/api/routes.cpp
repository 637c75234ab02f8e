#include "actors/front/gateway/api/routes.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "actors/front/gateway/api/flush.hpp"
#include "actors/front/gateway/api/options.hpp"
#include "actors/front/gateway/api/stored_response.hpp"
#include "actors/front/gateway/api/tokenize.hpp"
#include "actors/front/gateway/api/turned_away.hpp"
#include "actors/front/gateway/http/keys.hpp"
#include "actors/front/gateway/http/later.hpp"
#include "actors/front/gateway/http/target.hpp"
#include "actors/front/gateway/translate/response_ids.hpp"

namespace baton::http {
namespace {

constexpr std::string_view model_prefix = "/v1/models/";
constexpr std::string_view response_prefix = "/v1/responses/";

std::mt19937_64 seeded_generator() {
  std::random_device device;
  std::seed_seq seed = {device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

}  // namespace

struct Routes::Route {
  std::string_view path;
  std::string_view methods;
  Access access;
  Pending (Routes::*handle)(Request&, Channel&);
  std::string_view operation;  // OpenTelemetry's name for what it generates. Without one, it has no spans.
};

const Routes::Route* Routes::find_route(std::string_view path) {
  static constexpr Route routes[] = {
      {"/v1/chat/completions", "POST", Access::client, &Routes::complete<Api::chat>, "chat"},
      {"/v1/completions", "POST", Access::client, &Routes::complete<Api::completions>, "text_completion"},
      {"/v1/responses", "POST", Access::client, &Routes::complete<Api::responses>, "chat"},
      {response_prefix, "GET, DELETE", Access::client, &Routes::stored_response},
      {"/v1/messages", "POST", Access::client, &Routes::complete<Api::messages>, "chat"},
      {"/v1/messages/count_tokens", "POST", Access::client, &Routes::convert_text<count_tokens>},
      {"/generate", "POST, PUT", Access::client, &Routes::complete<Api::generate>, "text_completion"},
      {"/tokenize", "POST", Access::client, &Routes::convert_text<tokenize>},
      {"/v1/tokenize", "POST", Access::client, &Routes::convert_text<tokenize>},
      {"/detokenize", "POST", Access::client, &Routes::convert_text<detokenize>},
      {"/v1/detokenize", "POST", Access::client, &Routes::convert_text<detokenize>},
      {"/v1/models", "GET, HEAD", Access::client, &Routes::list_models},
      {model_prefix, "GET, HEAD", Access::client, &Routes::one_model},
      {"/model_info", "GET, HEAD", Access::client, &Routes::model_info},
      {"/get_model_info", "GET, HEAD", Access::client, &Routes::model_info},
      {"/server_info", "GET, HEAD", Access::client, &Routes::report<&Reports::server_info>},
      {"/get_server_info", "GET, HEAD", Access::client, &Routes::report<&Reports::server_info>},
      {"/v1/loads", "GET, HEAD", Access::client, &Routes::loads},
      {"/abort_request", "POST", Access::admin, &Routes::abort},
      {"/flush_cache", "GET, POST", Access::admin, &Routes::flush<Flushed::memory>},
      {"/hicache/storage-backend/clear", "POST", Access::admin, &Routes::flush<Flushed::storage>},
      {"/clear_hicache_storage_backend", "GET, POST", Access::admin, &Routes::flush<Flushed::storage>},
      {"/ping", "GET, HEAD", Access::open, &Routes::ping},
      {"/health", "GET, HEAD", Access::open, &Routes::health},
      {"/ready", "GET, HEAD", Access::open, &Routes::health},
      {"/health_generate", "GET, HEAD", Access::open, &Routes::health_generate},
      {"/metrics", "GET, HEAD", Access::open, &Routes::metrics},
  };
  if (path.starts_with(model_prefix)) path = model_prefix;
  if (path.starts_with(response_prefix) && path.rfind('/') < response_prefix.size() &&
      path.substr(response_prefix.size()).starts_with(response_id_prefix))
    path = response_prefix;
  const Route* route = std::ranges::find(routes, path, &Route::path);
  return route == std::end(routes) ? nullptr : route;
}

Routes::Routes(Services services, Reports reports, std::shared_ptr<otel::Exporter> exporter)
    : services_(std::move(services)),
      reports_(std::move(reports)),
      exporter_(std::move(exporter)),
      random_(seeded_generator()),
      probe_(std::make_shared<Probe>(services_)) {
  services_.cluster.listen_for_aborts([this, post = services_.post](const AbortTarget& target) {
    post([this, target] { abort_here(target); });
  });
}

Handlers Routes::handlers() {
  const auto on_response = [this](std::string_view target, int status) {
    const Route* route = find_route(path_of(target));
    load_.count_response(route != nullptr ? route->path : "other", status);
  };
  const auto on_tick = [this](StageLoad reading) {
    services_.workers.refuse_late();
    services_.responses.own().drop_expired(ResponseStore::Clock::now());
    load_.set_reading(reading);
    load_.report();
  };
  return {.handle = [this](Request request, Channel& channel) { return handle(std::move(request), channel); },
          .screen = [this](const RequestHead& head) { return screen(head); },
          .on_refusal = [this](const RequestHead& head,
                               const ApiError& error) { note_refusal(head, error, Stage::reading); },
          .on_response = on_response,
          .on_tick = on_tick};
}

Screened Routes::screen(const RequestHead& head) {
  const Route* route = find_route(path_of(head.target));
  const Access access = route != nullptr ? route->access : Access::client;
  const auto [tenant, is_admin] = require_key(access, head, *services_.settings.keys);
  return screening_.screen(head, {access == Access::open ? Tenant() : tenant.value_or(Tenant()), is_admin});
}

// A mistake in a request that was never read, such as a wrong key, has no line in the log. It has a span
// only if its key is right, or anyone who reaches the port could write to the collector.
void Routes::note_refusal(const RequestHead& head, const ApiError& error, Stage stage) {
  const std::optional<Tenant> tenant = match_header(head, *services_.settings.keys).tenant;
  const std::string name = new_name("http");
  if (tenant) begin_spans(head, *tenant).end({.id = name, .error = &error});
  if (error.status() != 429) return;
  turn_away(services_.cluster,
            {.stage = stage, .body = {head.content_length}, .tenant = tenant ? tenant->name : ""}, name,
            head.client_id, error);
}

otel::RequestSpans Routes::begin_spans(const RequestHead& head, const Tenant& tenant) const {
  const Route* route = exporter_ ? find_route(path_of(head.target)) : nullptr;
  if (route == nullptr || route->operation.empty()) return {};
  return {exporter_, head, route->path, route->operation, tenant.name};
}

std::shared_ptr<Exchange> Routes::handle(Request request, Channel& channel) {
  const std::string path = path_of(request.target);
  const Route* route = find_route(path);
  if (route == nullptr) {
    send_error(channel, {404, "not_found",
                         fmt::format("There is nothing at {}. Text is generated at /v1/chat/completions, "
                                     "/v1/completions, /v1/responses, /v1/messages and /generate.",
                                     excerpt(path))});
    return nullptr;
  }
  if (!require_method(route->methods, request, channel)) return nullptr;
  return (this->*route->handle)(request, channel);
}

template <Api api>
Routes::Pending Routes::complete(Request& request, Channel& channel) {
  Services services = services_.for_caller(request.caller, begin_spans(request, request.caller.tenant));
  auto completion = std::make_shared<Completion>(new_name(api), std::move(services), channel);
  remember(completion);
  completion->start(api, std::move(request));
  return completion;
}

template <Convert convert>
Routes::Pending Routes::convert_text(Request& request, Channel& channel) {
  auto on_refusal = [this, head = RequestHead{.client_id = request.client_id,
                                              .authorization = request.authorization,
                                              .api_key = request.api_key}](const ApiError& error) {
    note_refusal(head, error, Stage::tokenizing);
  };
  const Services services = services_.for_caller(request.caller);
  return start_conversion(convert, services, std::move(request), channel, std::move(on_refusal));
}

Routes::Pending Routes::stored_response(Request& request, Channel& channel) {
  return respond_with_stored(path_of(request.target).substr(response_prefix.size()), request,
                             services_.for_caller(request.caller), channel);
}

template <PageSource Reports::*source>
Routes::Pending Routes::report(Request&, Channel& channel) {
  load_.report();
  return respond_later(reports_.*source, services_.post, channel);
}

Routes::Pending Routes::metrics(Request& request, Channel& channel) {
  return request.caller.is_admin ? report<&Reports::admin_metrics>(request, channel)
                                 : report<&Reports::metrics>(request, channel);
}

Routes::Pending Routes::loads(Request& request, Channel& channel) {
  const bool as_metrics = has_in_query(request.target, "format=prometheus");
  return respond_later(as_metrics ? reports_.loads_as_metrics : reports_.loads, services_.post, channel);
}

Routes::Pending Routes::abort(Request& request, Channel& channel) {
  constexpr std::size_t most_bytes = 4096;  // Small, because the body is parsed on the I/O thread.
  try {
    if (request.body.size() > most_bytes) {
      throw ApiError(413, "body_too_large", fmt::format("This body may have {} bytes.", most_bytes));
    }
    const Json document = parse_body(request.body, most_bytes);
    const Fields body(document);
    std::optional<std::string> id = read_id(body.find("rid"));
    if (body.boolean("abort_all").value_or(false)) id.reset();
    abort_here(id);
    const auto source = [this, id](const std::function<void(Page)>& send) {
      services_.cluster.abort_elsewhere(id, [send](const std::string& error) {
        const std::string reason = "Only this gateway's requests were aborted: " + error;
        send(error.empty() ? Page{.content_type = "text/plain"}
                           : ApiError({.outcome = Outcome::unavailable, .reason = reason}).page());
      });
    };
    return respond_later(source, services_.post, channel);
  } catch (const ApiError& error) {
    send_error(channel, error);
  }
  return nullptr;
}

void Routes::abort_here(const AbortTarget& target) {
  for (const std::weak_ptr<Completion>& known : completions_) {
    if (const auto completion = known.lock(); completion && target != "") completion->abort(target);
  }
}

template <Flushed tiers>
Routes::Pending Routes::flush(Request&, Channel& channel) {
  return respond_to_flush(tiers, services_, channel);
}

Routes::Pending Routes::ping(Request&, Channel& channel) {
  send_page(channel, healthy_page());
  return nullptr;
}

Routes::Pending Routes::health(Request&, Channel& channel) {
  const Health health = services_.cluster.health();
  send_page(channel, health.serving
                         ? healthy_page()
                         : ApiError({.outcome = Outcome::unavailable, .reason = health.reason}).page());
  return nullptr;
}

Routes::Pending Routes::health_generate(Request& request, Channel& channel) {
  if (!services_.cluster.health().serving) return health(request, channel);
  const auto source = [this](std::function<void(Page)> send) {
    probe_->ask(new_name("health"), std::move(send));
  };
  return respond_later(source, services_.post, channel);
}

Routes::Pending Routes::list_models(Request& request, Channel& channel) {
  const std::string paging = fmt::format(R"(,"has_more":false,"first_id":{0},"last_id":{0})",
                                         json_string(services_.model.served.name));
  channel.send({}, fmt::format(R"({{"object":"list","data":[{}]{}}})", model_card(request),
                               request.is_from_anthropic_client ? paging : ""));
  return nullptr;
}

Routes::Pending Routes::one_model(Request& request, Channel& channel) {
  const std::string name = path_of(request.target).substr(model_prefix.size());
  const std::string& served = services_.model.served.name;
  name == served ? channel.send({}, model_card(request)) : send_error(channel, model_not_found(name, served));
  return nullptr;
}

Routes::Pending Routes::model_info(Request&, Channel& channel) {
  const ServedModel& served = services_.model.served;
  channel.send(
      {}, fmt::format(R"({{"model_path":{0},"tokenizer_path":{0},"served_model_name":{1},)"
                      R"("is_generation":true,"preferred_sampling_params":{2},)"
                      R"("weight_version":"default","has_image_understanding":false,)"
                      R"("has_audio_understanding":false,"has_sampling_defaults":{3}}})",
                      json_string(served.path), json_string(served.name),
                      served.preferred_sampling_params == "{}" ? "null" : served.preferred_sampling_params,
                      services_.model.defaults.states_sampling));
  return nullptr;
}

std::string Routes::new_name(std::string_view prefix) {
  return fmt::format("{}-{:016x}", prefix, random_());
}

std::string Routes::new_name(Api api) {
  if (api == Api::responses) return response_name(services_.cluster.gateway_tag(), random_());
  if (api == Api::messages) return fmt::format("msg_{:016x}", random_());
  return new_name(api == Api::chat ? "chatcmpl" : api == Api::completions ? "cmpl" : "gen");
}

std::string Routes::model_card(const RequestHead& head) const {
  const ServedModel& served = services_.model.served;
  if (head.is_from_anthropic_client) {
    return fmt::format(
        R"({{"id":{0},"type":"model","display_name":{0},"created_at":"{1:%FT%TZ}","lifecycle":"active",)"
        R"("max_input_tokens":{2},"max_tokens":{3}}})",
        json_string(served.name), fmt::gmtime(started_), served.limits().prompt, served.limits().total - 1);
  }
  // Load generators read the tokenizer from `root`.
  return fmt::format(
      R"({{"id":{},"object":"model","created":{},"owned_by":"baton","root":{},"max_model_len":{}}})",
      json_string(served.name), started_, json_string(served.folder.string()), served.limits().total);
}

// Whenever the list is full, drops the completions that are over. That costs amortized constant time for each
// request.
void Routes::remember(const std::shared_ptr<Completion>& completion) {
  if (completions_.size() == completions_.capacity()) {
    std::erase_if(completions_, [](const std::weak_ptr<Completion>& known) { return known.expired(); });
    completions_.reserve(2 * completions_.size());
  }
  completions_.push_back(completion);
}

}  // namespace baton::http
