// The HTTP server in front of a cluster that does as it is told. Usage: scripted_server SETTINGS_JSON
// Each line of standard input is a JSON command, and is answered by a line with all that the cluster has
// seen.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <condition_variable>
#include <iostream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/server.hpp"
#include "actors/front/gateway/http/cors.hpp"
#include "actors/front/gateway/http/tls_context.hpp"
#include "actors/front/gateway/otel/exporter.hpp"
#include "model/text/grammar/grammar_helper.hpp"

namespace baton::http {
namespace {

using nlohmann::json;

Ending ending_of(const json& step) {
  static const std::map<std::string, Outcome> outcomes = {
      {"end_token", Outcome::end_token},   {"length", Outcome::length},
      {"overloaded", Outcome::overloaded}, {"unavailable", Outcome::unavailable},
      {"timed_out", Outcome::timed_out},   {"failed", Outcome::failed},
  };
  return {outcomes.at(step), "as scripted", std::chrono::seconds(7)};
}

// A token's logprob is -token / 7. The likeliest tokens are those after it.
std::vector<model::SampledToken> tokens_of(const json& step, int top_logprobs) {
  std::vector<model::SampledToken> tokens;
  for (const model::Token token : step) {
    tokens.push_back({.token = token, .logprob = static_cast<float>(-token) / 7});
    for (int rank = 1; rank <= top_logprobs; ++rank) {
      tokens.back().top.push_back({token + rank, static_cast<float>(-rank)});
    }
  }
  return tokens;
}

// An item is a token, or a list of a token, whether it is an accepted draft, and the drafts that it replaced.
void play_step(const json& step, int top_logprobs, Listener& listener) {
  json tokens = json::array();
  std::vector<DraftCounts> drafts;
  for (const json& item : step) {
    const json marked = item.is_array() ? item : json::array({item, 0, 0});
    tokens.push_back(marked.at(0));
    drafts.push_back({marked.at(1), marked.at(2)});
  }
  listener.on_drafts(std::move(drafts));
  listener.on_tokens(tokens_of(tokens, top_logprobs));
}

json describe(const Generation& generation) {
  const model::Sampling& sampling = generation.sampling;
  const model::LogitsOptions& logits_options = generation.logits_options;
  const auto& budget = logits_options.reasoning_budget;
  json biases = json::object();
  for (const auto& [token, bias] : logits_options.biases) biases[std::to_string(token)] = bias;
  return {
      {"name", generation.name},
      {"client_id", generation.client_id},
      {"min_p", sampling.min_p},
      {"repetition_penalty", logits_options.repetition_penalty},
      {"repetition_counts_prompt", logits_options.repetition_counts_prompt},
      {"presence_penalty", logits_options.presence_penalty},
      {"frequency_penalty", logits_options.frequency_penalty},
      {"logit_bias", biases},
      {"min_tokens", logits_options.min_tokens},
      {"reasoning_budget",
       budget ? json{budget->tokens, budget->open, budget->close, budget->starts_open} : json()},
      {"has_grammar", !logits_options.grammar.empty()},
      {"prompt", generation.prompt},
      {"prediction", generation.prediction},
      {"temperature", sampling.temperature},
      {"top_p", sampling.top_p},
      {"top_k", sampling.top_k},
      {"top_logprobs", sampling.top_logprobs ? json(*sampling.top_logprobs) : json()},
      {"seed", generation.seed ? json(*generation.seed) : json()},
      {"end_tokens", generation.end_tokens},
      {"max_new_tokens", generation.max_new_tokens},
      {"priority", generation.priority},
      {"deadline_ms", generation.deadline ? json(generation.deadline->count()) : json()},
  };
}

class ScriptedCluster final : public Cluster {
 public:
  Health health() const override {
    const std::lock_guard lock(mutex_);
    return {.serving = settings_.at("unhealthy").is_null(), .reason = settings_.at("unhealthy").dump()};
  }

  std::string numerics_ids() const override { return "scripted"; }

  // Holds the worker that asks while `hold_priority` is its priority.
  std::optional<Ending> likely_refusal(const Tenant&, int priority, int uncached_tokens) const override {
    std::unique_lock lock(mutex_);
    ++workers_held_;
    settings_changed_.wait(lock, [&] { return settings_.at("hold_priority") != priority; });
    --workers_held_;
    const json& refused_from = settings_.at("refused_from");
    if (!refused_from.is_null() && uncached_tokens >= refused_from.get<int>()) return ending_of("overloaded");
    const json& threshold = settings_.at("refuse_below");
    if (threshold.is_null() || priority >= threshold.get<int>()) return std::nullopt;
    return ending_of("overloaded");
  }

  StreamId submit(Generation generation, std::shared_ptr<Listener> listener) override {
    const std::lock_guard lock(mutex_);
    submitted_.push_back(describe(generation));
    const int top_logprobs = generation.sampling.top_logprobs.value_or(0);
    if (const json& cached = settings_.at("cached"); !cached.is_null()) {
      listener->on_cached({cached.at(0), cached.at(1), cached.at(2)});
    }
    if (generation.score_from) {
      const std::vector scored(generation.prompt.begin() + *generation.score_from, generation.prompt.end());
      listener->on_prompt_scores(tokens_of(scored, top_logprobs));
    }
    streams_.push_back({std::move(listener), top_logprobs});
    json& coming = settings_["next_scripts"];  // One for each of the next requests.
    play(streams_.back(), coming.empty() ? settings_.at("script") : coming.front());
    if (!coming.empty()) coming.erase(0);
    return static_cast<StreamId>(streams_.size() - 1);
  }

  void cancel(StreamId stream, CancelCause cause) override {
    const std::lock_guard lock(mutex_);
    constexpr const char* causes[] = {"hang_up",     "stop_string",   "aborted",
                                      "slow_reader", "out_of_memory", "too_large"};
    cancelled_.push_back({stream, causes[static_cast<int>(cause)]});
  }

  void flush_cache(http::Flushed, http::OrderListener listener) override { listener({}); }

  void pause(StreamId stream, bool is_paused) override {
    const std::lock_guard lock(mutex_);
    pauses_.push_back({stream, is_paused});
  }

  void count_turned_away(TurnedAway request) override {
    if (!request.log_line.empty()) spdlog::info("{}", request.log_line);
  }

  void report_load(const GatewayLoad& load) override {
    const std::lock_guard lock(mutex_);
    load_ = load;
  }

  json obey(const json& command) {
    const std::lock_guard lock(mutex_);
    settings_.update(command.value("set", json::object()));
    settings_changed_.notify_all();
    if (command.contains("play")) play(streams_.at(command.at("stream")), command.at("play"));
    return {{"submitted", submitted_},
            {"cancelled", cancelled_},
            {"workers_held", workers_held_},
            {"pauses", pauses_},
            {"memory_bytes", load_.memory_bytes},
            {"tokenizing", load_.stages[Stage::tokenizing].requests},
            {"compiling", load_.stages[Stage::compiling].requests}};
  }

 private:
  struct Stream {
    std::shared_ptr<Listener> listener;
    int top_logprobs = 0;
  };

  // A step is a batch of tokens, or the name of an outcome.
  static void play(const Stream& stream, const json& steps) {
    for (const json& step : steps) {
      if (step.is_array()) {
        play_step(step, stream.top_logprobs, *stream.listener);
      } else {
        stream.listener->on_ending(ending_of(step));
      }
    }
  }

  mutable std::mutex mutex_;
  mutable std::condition_variable settings_changed_;
  mutable int workers_held_ = 0;
  json settings_ = {{"script", {}},        {"unhealthy", {}}, {"refuse_below", {}},
                    {"hold_priority", {}}, {"cached", {}},    {"refused_from", {}}};
  std::vector<Stream> streams_;
  json submitted_ = json::array();
  json cancelled_ = json::array();
  json pauses_ = json::array();
  GatewayLoad load_;
};

Limits limits_of(const json& settings) {
  Limits limits;
  limits.body_bytes = settings.value("body_bytes", limits.body_bytes);
  limits.memory_bytes = settings.value("memory_bytes", limits.memory_bytes);
  limits.unsent_bytes = settings.value("unsent_bytes", limits.unsent_bytes);
  limits.store_bytes = settings.value("store_bytes", limits.store_bytes);
  limits.connections = settings.value("connections", limits.connections);
  limits.lane_threads = 1;  // So that a test can hold all of a lane's.
  limits.backlog = settings.value("backlog", limits.backlog);
  const auto read_time = [&](const char* key, std::chrono::milliseconds& time) {
    time = std::chrono::milliseconds(settings.value(key, time.count()));
  };
  read_time("backlog_ms", limits.backlog_time);
  read_time("idle_ms", limits.idle_time);
  read_time("header_ms", limits.header_time);
  read_time("body_ms", limits.body_time);
  read_time("pause_ms", limits.pause_time);
  read_time("stall_ms", limits.stall_time);
  return limits;
}

PortSettings port_of(const json& settings) {
  PortSettings port;
  port.origins = std::make_shared<SharedText>(Cors::text_of(settings.value("origins", json::array())));
  if (settings.contains("tls_key"))
    port.tls_pair = std::make_shared<SharedText>(
        TlsPair{settings.at("tls_certificate"), settings.at("tls_key")}.joined());
  return port;
}

Settings settings_of(const json& settings) {
  const auto keys = [&](const char* name) {
    const std::string key = settings.value(name, "");
    return key.empty() ? std::vector<std::string>() : std::vector{key};
  };
  return {.limits = limits_of(settings),
          .port = port_of(settings),
          .keys = std::make_shared<KeyRing>(Keys{{{.keys = keys("api_key")}}, keys("admin_api_key")}),
          .keep_alive_interval = std::chrono::milliseconds(settings.value("keep_alive_ms", 0)),
          .incremental_generate = settings.value("incremental", false)};
}

std::shared_ptr<otel::Exporter> exporter_of(const json& settings) {
  if (!settings.contains("otlp_endpoint")) return nullptr;
  otel::ExportSettings chosen{.endpoint = settings.at("otlp_endpoint"),
                              .sample_share = settings.value("otlp_sample_share", 1.0),
                              .model = settings.at("name"),
                              .environment = otel::read_environment()};
  chosen.queue_bytes = settings.value("otlp_queue_bytes", chosen.queue_bytes);
  chosen.timeout = std::chrono::milliseconds(settings.value("otlp_timeout_ms", chosen.timeout.count()));
  return std::make_shared<otel::Exporter>(std::move(chosen));
}

json counts_of(const otel::Exporter& exporter) {
  const otel::SpanCounts counts = exporter.counts();
  return {{"exported", counts.exported}, {"dropped", counts.dropped}, {"waiting", counts.waiting}};
}

void serve(const json& settings) {
  const TokenLimits limits{.prompt = settings.at("max_prompt_tokens"),
                           .total = settings.at("max_total_tokens")};
  const ServedModel model = {
      .name = settings.at("name"),
      .folder = settings.at("folder").get<std::string>(),
      .vocab_size = settings.at("vocab_size"),
      .limits = [limits] { return limits; },
      .context_length = settings.at("context_length"),
      .path = "org/toy",
      .chat_template = settings.value("chat_template", ""),
      .tool_call_parser = settings.value("tool_call_parser", "auto"),
      .reasoning_parser = settings.value("reasoning_parser", "auto"),
      .sglang_compatible = settings.value("sglang_compatible", false),
      .chat_template_kwargs = settings.value("chat_template_kwargs", "{}"),
      .preferred_sampling_params = settings.value("preferred_sampling_params", "{}"),
  };
  ScriptedCluster cluster;
  const PageSource empty = [](const std::function<void(Page)>& send) {
    send({200, "application/json", "{}"});
  };
  const std::shared_ptr<otel::Exporter> exporter = exporter_of(settings);
  auto server = std::make_unique<Server>(settings.at("socket"), model, cluster, settings_of(settings),
                                         Reports{empty, empty, empty, empty, empty}, exporter);
  for (std::string line; std::getline(std::cin, line);) {
    const json command = json::parse(line);
    if (command.contains("finish_ms")) {
      server->finish(std::chrono::milliseconds(command.at("finish_ms").get<int>()));
      server.reset();
    }
    std::cout << (command.contains("span_counts") ? counts_of(*exporter) : cluster.obey(command))
              << std::endl;
  }
  cluster.obey({{"set", {{"hold_priority", nullptr}}}});
}

}  // namespace
}  // namespace baton::http

int main(int count, char** arguments) {
  if (count > 1 && std::string_view(arguments[1]) == baton::model::grammar_helper_command)
    return baton::model::run_grammar_helper();
  try {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("server"));
    baton::http::serve(nlohmann::json::parse(count > 1 ? arguments[1] : ""));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
