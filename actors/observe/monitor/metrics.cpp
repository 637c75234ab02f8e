#include "actors/observe/monitor/metrics.hpp"

#include "actors/node/membership/standing.hpp"
#include "actors/observe/monitor/findings.hpp"
#include "actors/observe/monitor/gateways.hpp"
#include "actors/observe/monitor/tenants.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::monitor {
namespace {

using msg::Vitals;

void add_actor(Exposition& page, const Surveyed& actor) {
  if (path_of(actor).starts_with("front/room/")) return;
  const Labels labels{{"actor", path_of(actor)}};
  page.add("baton_actor_up", "1 if the actor answered this scrape within a second, else 0.",
           actor.has_summary() ? 1 : 0, labels);
  if (!actor.has_summary()) return;
  page.add("baton_mailbox_messages", "Messages waiting in the actor's mailbox.", actor.traffic().mailbox(),
           labels);
  page.add("baton_messages_total", "Messages that the actor has handled.", actor.traffic().handled(), labels);
}

// Each actor reports the count of its whole process.
void add_dropped_messages(Exposition& page, const msg::Survey& survey) {
  std::map<std::string, std::int64_t> counts;
  for (const Surveyed& actor : survey.actors()) {
    if (actor.has_summary())
      counts[actors::unique_name(actor.child().address().process())] = actor.traffic().dropped();
  }
  for (const auto& [process, count] : counts) {
    page.add("baton_messages_dropped_total",
             "Messages that the process dropped because they were unreadable or of the wrong type.", count,
             {{"process", process}});
  }
}

void add_requests(Exposition& page, const Surveyed& gateway) {
  const msg::RequestVitals& vitals = vitals_of(gateway).requests();
  const auto& counts = vitals.counts();
  page.add("baton_requests_received_total",
           "Completion requests received, including refused requests. Each of n choices counts as one.",
           counts.received());
  for (int cause = 0; cause < msg::Cause_ARRAYSIZE; ++cause) {
    page.add("baton_requests_ended_total",
             "Completion requests that have ended, by the cause that the log gives.",
             cause >= vitals.endings_size() ? 0 : vitals.endings(cause),
             {{"cause", actors::cause_name(msg::Cause{cause})}});
  }
  for (const msg::RequestStage stage : actors::request_stages) {
    const Backlog backlog = backlog_in(gateway, stage);
    const Labels labels{{"stage", actors::stage_name(stage)}};
    page.add("baton_requests_live", "Requests that have not ended, by the stage that they are in.",
             backlog.requests, labels);
    page.add("baton_oldest_request_seconds", "The longest time that a live request has been in this stage.",
             backlog.oldest_seconds, labels);
  }
  page.add("baton_preemptions_total",
           "Times that a request was preempted, for lack of KV pages or for another tenant.",
           counts.preemptions());
  page.add("baton_failovers_total", "Times that a request was retried after a failure, such as a dead rank.",
           counts.failovers());
  page.add("baton_lent_prompts_total",
           "Prompts that a decode group prefilled because prefill had no time for them.",
           counts.lent_prompts());
  page.add("baton_nan_requests_total",
           "Requests that failed because the model computed a NaN or an infinity.", counts.overflows());
  page.add("baton_queue_wait_seconds", "Time from a request's arrival until it was admitted.",
           vitals.queue_wait());
  page.add("baton_first_token_seconds", "Time from a request's arrival until its first token (TTFT).",
           vitals.first_token());
  page.add("baton_inter_token_seconds",
           "Time between consecutive output tokens of a request. The tokens of one step share its time.",
           vitals.inter_token());
  page.add("baton_handoff_seconds",
           "Time from the end of a request's prefill until decode had all of its KV.", vitals.handoff());
  page.add("baton_request_seconds",
           "Time from a request's arrival until its end, for requests that got at least one token.",
           vitals.duration());
}

void add_gateway(Exposition& page, const Surveyed& gateway) {
  for (const msg::GatewayStage stage : actors::gateway_stages) {
    const Backlog backlog = backlog_in(gateway, stage);
    const Labels labels{{"stage", actors::stage_name(stage)}};
    page.add("baton_gateway_requests",
             "HTTP requests that have not reached the admission queue yet, by the stage that they are in.",
             backlog.requests, labels);
    page.add("baton_gateway_oldest_request_seconds",
             "The longest time that such a request has been in this stage.", backlog.oldest_seconds, labels);
  }
  const msg::GatewayLoad& load = vitals_of(gateway).requests().gateway();
  page.add("baton_request_memory_bytes", "The front's memory that connections, requests and answers hold.",
           load.memory_bytes());
  page.add("baton_request_memory_limit_bytes", "The limit on that memory: max_request_memory.",
           load.memory_limit());
  for (const auto& responses : load.responses()) {
    page.add("baton_http_responses_total",
             "Responses on the API's port. The route of an unknown path is `other`.", responses.count(),
             {{"route", responses.route()}, {"status", std::to_string(responses.status())}});
  }
}

void add_tokens(Exposition& page, const msg::RequestVitals::Counts& counts) {
  page.add("baton_output_tokens_total", "Output tokens generated for all requests.", counts.output_tokens());
  page.add("baton_prompt_tokens_total", "Prompt tokens of the requests that got at least one output token.",
           counts.prompt_tokens());
  const char* help = "Prompt tokens that hit the prefix cache, by cache tier.";
  page.add("baton_cached_tokens_total", help, counts.device_tokens(), {{"tier", "device"}});
  page.add("baton_cached_tokens_total", help, counts.host_tokens(), {{"tier", "host"}});
  page.add("baton_cached_tokens_total", help, counts.storage_tokens(), {{"tier", "storage"}});
  page.add("baton_missed_tokens_total",
           "Prompt tokens that missed the prefix cache although an earlier prompt had the same prefix.",
           counts.missed_tokens());
}

// Every source has a series from the start, so that Prometheus sees its first increase.
void add_drafts(Exposition& page, const msg::GroupVitals& group, const Labels& of_group) {
  page.add("baton_tokens_per_step",
           "Tokens that the group's recent decode steps gave each stream. Above 1 when drafts are accepted.",
           group.tokens_per_step(), of_group);
  page.add("baton_drafting_seconds_total",
           "Time that the group has spent running its draft model or draft head.", group.drafting_seconds(),
           of_group);
  std::map<std::string, msg::DraftCount> counts;
  for (const char* source : {"suffix", "history", "prediction", "grammar", "draft_model", "head"})
    counts.try_emplace(source);
  for (const msg::DraftCount& count : group.drafts()) counts[count.source()] = count;
  for (const auto& [source, count] : counts) {
    const Labels labels{of_group.front(), {"source", source}};
    page.add("baton_draft_tokens_total", "Draft tokens that the group has verified, by their source.",
             count.drafted(), labels);
    page.add("baton_accepted_draft_tokens_total", "The part of those draft tokens that was right.",
             count.accepted(), labels);
  }
}

void add_group(Exposition& page, const Surveyed& leader) {
  const msg::GroupVitals& group = vitals_of(leader).group();
  const Labels labels{{"group", std::string(actors::group_of(leader.child().address().process()))}};
  page.add("baton_sequences", "Requests that the group is running or holds KV pages for.", group.sequences(),
           labels);
  page.add("baton_pages", "Size of the group's KV pool, in pages.", leader.summary().total_pages(), labels);
  page.add("baton_pages_leased", "Pages of the group's KV pool that live requests hold.",
           leader.summary().leased_pages(), labels);
  page.add("baton_pages_cached",
           "Pages of the group's KV pool that later prompts can hit, including pages in use.",
           group.cached_pages(), labels);
  page.add("baton_prefill_tokens_per_second",
           "Prompt tokens a second that the group computed in its most recent prefill steps.",
           group.prefill_rate(), labels);
  page.add("baton_decode_step_seconds", "Mean duration of the group's recent decode steps.",
           group.step_seconds(), labels);
  page.add("baton_prefill_seconds_total", "Time that the group's device has spent on prompts.",
           group.prefill_seconds(), labels);
  page.add("baton_abandoned_prefill_seconds_total",
           "The part of that time that went to prompts which were dropped before their first token.",
           group.abandoned_prefill_seconds(), labels);
  if (group.decodes()) add_drafts(page, group, labels);
}

void add_tiers(Exposition& page, const msg::TierVitals& tiers) {
  page.add("baton_host_pages", "Capacity of the host cache tier, in pages.", tiers.host_capacity());
  page.add("baton_host_pages_cached", "Pages in the host cache tier.", tiers.host_pages());
  page.add("baton_storage_pages_to_write", "Pages waiting to be written to the storage cache tier.",
           tiers.pages_to_write());
}

void add_rechecks(Exposition& page, const msg::Survey& survey) {
  const msg::RecheckVitals rechecks = all_rechecks(survey);
  for (const auto& [result, count] : {std::pair{"passed", rechecks.passed()},
                                      {"differed", rechecks.differed()},
                                      {"skipped", rechecks.skipped()}}) {
    page.add("baton_rechecks_total", "Sampled answers, by the result of computing them again.", count,
             {{"result", result}});
  }
  page.add("baton_blamed_groups",
           "Groups that were found to compute wrongly, and have not been undrained since.",
           node_vitals(survey).settings().blamed_size());
}

void add_own_figures(Exposition& page, const msg::NodeVitals& node) {
  const Labels labels{{"node", node.name()}};
  const msg::StaleFiles& stale = node.stale_files();
  const bool is_config_stale = !stale.error().empty() || !stale.to_reload().empty() ||
                               !stale.to_restart().empty() || has_failed_reload(node);
  page.add("baton_build_info", "Always 1. Its label gives the version of baton that the node runs.", 1,
           {{"node", node.name()}, {"version", node.version()}});
  page.add("baton_config_stale",
           "1 if the config or a key file on the node's disk is not the one that runs, else 0.",
           is_config_stale ? 1 : 0, labels);
  page.add("baton_program_stale", "1 if the program on the node's disk is not the one that runs, else 0.",
           stale.program().empty() ? 0 : 1, labels);
}

void add_nodes(Exposition& page, const msg::Survey& survey) {
  for (const Surveyed* node : all_with(survey, Vitals::kNode)) add_own_figures(page, vitals_of(*node).node());
  if (const std::string& name = node_vitals(survey).name(); !name.empty())
    page.add("baton_coordinator", "1 for the node that coordinates.", 1, {{"node", name}});
  for (const actors::Standing& worker : workers_in(survey)) {
    page.add("baton_node_up", "1 if the worker node is joined to the cluster, else 0.",
             actors::is_in_session(worker) ? 1 : 0, {{"node", worker.name()}});
  }
  page.add("baton_same_bits",
           "1 if a token's logits are bit-for-bit equal in any batch and on any group: all groups have one "
           "numerics id, and no GPU group's check at start found a difference. Else 0.",
           groups_by_numerics(survey).size() < 2 && batch_variances(survey).empty() ? 1 : 0);
}

}  // namespace

// A front node gives all that it knows of a worker, so a sum over hosts counts nothing twice.
void add_metrics(Exposition& page, const msg::Survey& survey, const Surveyed& gateways) {
  if (is_of_a_worker(survey)) {
    const bool has_joined = vitals_of(one_with(survey, Vitals::kUplink)).uplink().joined();
    return page.add("baton_joined", "1 if this worker node is joined to its cluster, else 0.",
                    has_joined ? 1 : 0);
  }
  add_nodes(page, survey);
  add_dropped_messages(page, survey);
  add_rechecks(page, survey);
  if (gateways.has_summary()) {
    add_requests(page, gateways);
    add_gateway(page, gateways);
    add_tokens(page, vitals_of(gateways).requests().counts());
  }
  if (one_with(survey, Vitals::kTiers).has_summary()) add_tiers(page, all_tiers(survey));
  for (const Surveyed& actor : survey.actors()) {
    add_actor(page, actor);
    const Vitals& vitals = vitals_of(actor);
    if (vitals.has_group()) add_group(page, actor);
    if (!vitals.has_supervisor()) continue;
    page.add("baton_restarts_total",
             "Restarts of a group, a gateway (front), the coordinator or the HiCache manager.",
             vitals.supervisor().restarts(), {{"child", path_of(actor)}});
  }
  const Diagnosis diagnosis = diagnose(survey);
  for (const char* cause : causes) {
    const bool is_found = std::ranges::count(diagnosis.findings, cause, &Finding::cause) > 0;
    page.add("baton_diagnosis", "1 if the console's `why` command finds this cause of trouble, else 0.",
             is_found ? 1 : 0, {{"cause", cause}});
  }
}

void add_tenant_metrics(Exposition& page, const msg::Survey& survey, const Surveyed& gateways) {
  if (!gateways.has_summary() || is_of_a_worker(survey)) return;
  for (const auto& [name, tenant] : tenants_in(survey, gateways)) {
    const Labels labels{{"tenant", name}};
    const msg::TenantUsage::Counts& counts = tenant.usage.counts();
    page.add("baton_tenant_requests_total",
             "Completion requests that the tenant has sent, including refused requests.", counts.received(),
             labels);
    for (const auto& [cause, count] :
         {std::pair{"overloaded", counts.refused()}, {"rate_limited", counts.rate_limited()}}) {
      page.add(
          "baton_tenant_refusals_total",
          "The tenant's requests that got a 429: for the cluster's overload, or for the tenant's own limits.",
          count, {{"tenant", name}, {"cause", cause}});
    }
    page.add("baton_tenant_prompt_tokens_total",
             "Prompt tokens of the tenant's requests that got at least one output token.",
             counts.prompt_tokens(), labels);
    page.add("baton_tenant_cached_tokens_total", "The part of those prompt tokens that hit the prefix cache.",
             counts.cached_tokens(), labels);
    page.add("baton_tenant_output_tokens_total", "Output tokens generated for the tenant.",
             counts.output_tokens(), labels);
    page.add("baton_tenant_preemptions_total", "Times that a request of the tenant was preempted.",
             counts.preemptions(), labels);
    page.add("baton_tenant_first_token_seconds",
             "Time from the arrival of a tenant's request until its first token (TTFT).",
             tenant.usage.first_token(), labels);
    page.add("baton_tenant_requests_running",
             "The tenant's requests that have been admitted and have not ended.", tenant.running, labels);
    page.add("baton_tenant_requests_queued", "The tenant's requests that wait for admission.", tenant.queued,
             labels);
    page.add("baton_tenant_decode_ratio",
             "The tenant's part of decode's slots or of its KV pages, whichever is more, from 0 to 1.",
             tenant.share.held(), labels);
  }
}

void add_gpu_metrics(Exposition& page, std::span<const GpuReading> gpus) {
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    const auto add = [&](const char* name, const char* help, std::optional<double> value) {
      if (value) page.add(name, help, *value, {{"gpu", std::to_string(index)}});
    };
    add("baton_gpu_memory_used_bytes", "GPU memory in use.", gpus[index].memory_used_bytes);
    add("baton_gpu_memory_bytes", "Total memory of the GPU.", gpus[index].memory_bytes);
    add("baton_gpu_utilization_ratio", "Share of recent time in which the GPU ran a kernel, from 0 to 1.",
        gpus[index].utilization);
    add("baton_gpu_power_watts", "Power that the GPU draws.", gpus[index].watts);
    add("baton_gpu_temperature_celsius", "Temperature of the GPU.", gpus[index].celsius);
  }
}

}  // namespace baton::monitor
