#include "actors/observe/monitor/sglang_pages.hpp"

#include <fmt/chrono.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "actors/observe/monitor/exposition.hpp"
#include "actors/observe/monitor/gateways.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {
namespace {

using Json = nlohmann::ordered_json;

// The capacity of the groups that decode, where requests spend most of their time.
struct Capacity {
  std::int64_t tokens = 0;
  std::int64_t requests = 0;
  int tp = 0;
};

// The groups that are up, and those of this gateway's node that are restarting.
std::vector<msg::GroupShape> shapes_of(const msg::Survey& survey, const Deployment& deployment) {
  std::vector<msg::GroupShape> shapes = deployment.groups;
  std::erase_if(shapes, [&](const msg::GroupShape& group) {
    return std::ranges::count(survey.actors(), group.name(), path_of) == 0;
  });
  for (const Surveyed* leader : all_with(survey, msg::Vitals::kGroup)) {
    const msg::Process& process = leader->child().address().process();
    const auto known = std::ranges::find(shapes, actors::group_of(process), &msg::GroupShape::name);
    const msg::GroupVitals& group = vitals_of(*leader).group();
    msg::GroupShape& shape = known != shapes.end() ? *known : shapes.emplace_back();
    shape.set_name(std::string(actors::group_of(process)));
    shape.set_role(group.decodes() ? msg::ROLE_DECODE : msg::ROLE_PREFILL);
    shape.set_tp(group.tp());
    shape.set_pages(leader->summary().total_pages());
    shape.set_page_tokens(group.page_tokens());
    shape.set_max_sequences(group.max_sequences());
    shape.set_chunk_tokens(group.chunk_tokens());
  }
  return shapes;
}

Capacity capacity_of(const msg::Survey& survey, const Deployment& deployment) {
  Capacity capacity;
  for (const msg::GroupShape& group : shapes_of(survey, deployment)) {
    if (group.role() == msg::ROLE_PREFILL) continue;
    capacity.tokens += std::int64_t{group.pages()} * group.page_tokens();
    capacity.requests += group.max_sequences();
    capacity.tp = std::max(capacity.tp, group.tp());
  }
  return capacity;
}

std::int64_t used_tokens(const msg::Survey& survey) {
  std::int64_t tokens = 0;
  for (const Surveyed* leader : all_with(survey, msg::Vitals::kGroup)) {
    const msg::GroupVitals& group = vitals_of(*leader).group();
    if (group.decodes()) tokens += std::int64_t{leader->summary().leased_pages()} * group.page_tokens();
  }
  return tokens;
}

// A field of /v1/loads, with its help as a metric.
struct LoadField {
  const char* name;
  const char* help;
  Json value;
};

std::vector<LoadField> load_fields(const msg::Survey& survey, const Deployment& deployment) {
  const Surveyed gateway = all_gateways(survey);
  const int waiting =
      backlog_in(gateway, msg::STAGE_LOOKING_UP).requests + backlog_in(gateway, msg::STAGE_QUEUED).requests;
  const Capacity capacity = capacity_of(survey, deployment);
  const std::int64_t used = used_tokens(survey);
  const SglangRates rates = sglang_rates(gateway);
  return {{"num_running_reqs", "Requests that were admitted and have not ended.",
           vitals_of(gateway).requests().live_size() - waiting},
          {"num_waiting_reqs", "Requests that wait for admission.", waiting},
          {"num_used_tokens", "Tokens of the decode groups' KV pools that requests hold.", used},
          {"num_total_tokens",
           "Tokens of the decode groups' KV pools that requests hold, as in num_used_tokens.", used},
          {"max_total_num_tokens", "Size of all the decode groups' KV pools, in tokens.", capacity.tokens},
          {"max_running_requests", "Most requests that all the decode groups can hold at once.",
           capacity.requests},
          {"token_usage", "Share of the decode groups' KV pools that requests hold.",
           static_cast<double>(used) / std::max<double>(capacity.tokens, 1)},
          {"gen_throughput", "Output tokens a second, over the last 10 seconds.", rates.output_tokens},
          {"cache_hit_rate", "Share of prompt tokens that hit the prefix cache, over the last 10 seconds.",
           rates.cache_hits}};
}

Json load_of(const msg::Survey& survey, const Deployment& deployment) {
  Json load;
  for (const LoadField& field : load_fields(survey, deployment)) load[field.name] = field.value;
  return load;
}

Json groups_of(const msg::Survey& survey, const Deployment& deployment) {
  Json groups = Json::array();
  for (const msg::GroupShape& group : shapes_of(survey, deployment)) {
    groups.push_back({{"name", group.name()},
                      {"tp_size", group.tp()},
                      {"max_total_num_tokens", std::int64_t{group.pages()} * group.page_tokens()},
                      {"max_running_requests", group.max_sequences()},
                      {"chunked_prefill_size", group.chunk_tokens()}});
  }
  return groups;
}

// SGLang's bench_serving reads the accept length here. It is absent until a group has decoded.
Json internal_state(const msg::Survey& survey, const Capacity& capacity, bool speculates) {
  Json state = {{"last_gen_throughput", sglang_rates(all_gateways(survey)).output_tokens},
                {"memory_usage", {{"token_capacity", capacity.tokens}}},
                {"effective_max_running_requests_per_dp", capacity.requests}};
  double sum = 0;
  int groups = 0;
  for (const Surveyed* leader : all_with(survey, msg::Vitals::kGroup)) {
    const double tokens = vitals_of(*leader).group().tokens_per_step();
    sum += tokens;
    if (tokens > 0) groups += 1;
  }
  if (speculates && groups > 0) state["avg_spec_accept_length"] = sum / groups;
  return state;
}

std::string one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string report_server_info(const msg::Survey& survey, const Deployment& deployment) {
  const config::Config& config = deployment.config;
  const Capacity capacity = capacity_of(survey, deployment);
  const config::Speculation& speculation = config.speculation;
  const Json state = internal_state(survey, capacity, speculation.is_on());
  // SGLang counts the token that a step has besides its drafts.
  const Json verified_tokens = speculation.is_on() ? Json(speculation.max_draft_tokens + 1) : Json();
  const msg::Limits& limits = node_vitals(survey).settings().limits();
  return one_line({{"version", deployment.version},
                   {"model_path", config.model.path},
                   {"tokenizer_path", config.model.path},
                   {"served_model_name", config.model.name},
                   {"context_length", deployment.served.context_length},
                   {"kv_cache_dtype", config.model.kv_dtype},
                   {"tp_size", capacity.tp},
                   {"dp_size", 1},
                   {"disaggregation_mode", "null"},
                   {"page_size", deployment.page_tokens},
                   {"max_req_input_len", deployment.served.limits().prompt},
                   {"max_total_num_tokens", capacity.tokens},
                   {"max_running_requests", capacity.requests},
                   {"max_queued_requests", limits.enabled() ? Json(limits.max_queued_requests()) : Json()},
                   {"disable_radix_cache", !config.cluster.prefix_cache},
                   {"enable_hierarchical_cache", config.hicache.host_size > 0},
                   {"incremental_streaming_output", config.server.incremental_streaming_output},
                   {"speculative_algorithm", speculation.is_on() ? Json(speculation.method) : Json()},
                   {"speculative_draft_model_path",
                    speculation.uses_draft_model() ? Json(speculation.draft_model) : Json()},
                   {"speculative_num_draft_tokens", verified_tokens},
                   {"groups", groups_of(survey, deployment)},
                   {"internal_states", Json::array({state})}});
}

std::string report_loads(const msg::Survey& survey, const Deployment& deployment) {
  Json load = {{"dp_rank", 0}};
  load.update(load_of(survey, deployment));
  return one_line({{"timestamp", fmt::format("{:%FT%T}+00:00", fmt::gmtime(std::time(nullptr)))},
                   {"version", deployment.version},
                   {"loads", Json::array({load})}});
}

std::string report_loads_as_metrics(const msg::Survey& survey, const Deployment& deployment) {
  Exposition page;
  for (const LoadField& field : load_fields(survey, deployment)) {
    page.add(std::string("sglang_") + field.name, field.help, field.value.get<double>(), {{"dp_rank", "0"}});
  }
  return page.text();
}

}  // namespace baton::monitor
