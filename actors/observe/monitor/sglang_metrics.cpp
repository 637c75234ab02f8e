#include "actors/observe/monitor/metrics.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {
namespace {

using Counts = RecentCounts::Counts;

void add_requests(Exposition& page, const Surveyed& gateway, const Labels& labels) {
  const msg::RequestVitals& vitals = vitals_of(gateway).requests();
  const Counts& counts = vitals.counts();
  const auto ended = [&](msg::Cause cause) { return vitals.endings().empty() ? 0 : vitals.endings(cause); };
  const auto add = [&](const std::string& name, const char* help, const auto& value) {
    page.add("sglang:" + name, help, value, labels);
  };
  add("num_requests_total", "Requests whose answer was completed. Each of n choices counts as a request.",
      ended(msg::CAUSE_END_TOKEN) + ended(msg::CAUSE_LENGTH) + ended(msg::CAUSE_STOP_STRING));
  add("num_aborted_requests_total", "Requests whose client hung up, or that were cancelled.",
      ended(msg::CAUSE_HANG_UP) + ended(msg::CAUSE_CANCELLED));
  add("num_retracted_requests_total", "Times that a request was preempted because a KV pool was full.",
      counts.preemptions());
  add("prompt_tokens_total", "Prompt tokens of the requests that got a first token.", counts.prompt_tokens());
  add("generation_tokens_total", "Output tokens of all requests.", counts.output_tokens());
  add("queue_time_seconds", "Time from a request's arrival until its admission.", vitals.queue_wait());
  add("time_to_first_token_seconds", "Time from a request's arrival until its first token.",
      vitals.first_token());
  add("inter_token_latency_seconds", "Time between two output tokens of a request.", vitals.inter_token());
  add("e2e_request_latency_seconds",
      "Time from a request's arrival until its end, for requests that got a token.", vitals.duration());
  add("num_queue_reqs", "Requests that wait in the admission queue.",
      backlog_in(gateway, msg::STAGE_QUEUED).requests);
  add("num_decode_prealloc_queue_reqs", "Requests that are reserving KV pages on a decode group.",
      backlog_in(gateway, msg::STAGE_RESERVING).requests);
  add("num_decode_transfer_queue_reqs", "Requests whose KV is still on its way from prefill to decode.",
      backlog_in(gateway, msg::STAGE_HANDING_OFF).requests);

  const SglangRates rates = sglang_rates(gateway);
  add("gen_throughput", "Output tokens a second, over the last 10 seconds.", rates.output_tokens);
  add("cache_hit_rate", "Share of prompt tokens that hit the prefix cache, over the last 10 seconds.",
      rates.cache_hits);
  for (const auto& [source, tokens] : {std::pair{"device", counts.device_tokens()},
                                       {"host", counts.host_tokens()},
                                       {"storage", counts.storage_tokens()}}) {
    page.add("sglang:cached_tokens_total", "Prompt tokens that hit the prefix cache, by cache tier.", tokens,
             {labels.front(), {"cache_source", source}});
  }
}

void add_speculation(Exposition& page, const msg::GroupVitals& group, const Labels& labels) {
  double drafted = 0;
  double accepted = 0;
  for (const msg::DraftCount& count : group.drafts()) {
    drafted += static_cast<double>(count.drafted());
    accepted += static_cast<double>(count.accepted());
  }
  page.add("sglang:spec_accept_length", "Tokens that a group's recent decode steps gave each stream.",
           group.tokens_per_step(), labels);
  page.add("sglang:spec_accept_rate", "Share of a group's draft tokens that were accepted, since it started.",
           accepted / std::max(drafted, 1.0), labels);
}

void add_group(Exposition& page, const Surveyed& leader, Labels labels) {
  const msg::GroupVitals& group = vitals_of(leader).group();
  const char* role = group.prefills() ? "prefill" : "decode";
  labels.emplace_back("engine_type", group.prefills() && group.decodes() ? "unified" : role);
  labels.emplace_back("tp_rank", "0");
  labels.emplace_back("group", actors::group_of(leader.child().address().process()));
  const double leased = leader.summary().leased_pages();
  const double total = leader.summary().total_pages();
  page.add("sglang:num_running_reqs", "Requests that a group is running or holds KV pages for.",
           group.sequences(), labels);
  page.add("sglang:num_used_tokens", "Tokens of a group's KV pool that requests hold.",
           leased * group.page_tokens(), labels);
  page.add("sglang:max_total_num_tokens", "Size of a group's KV pool, in tokens.",
           total * group.page_tokens(), labels);
  page.add("sglang:token_usage", "Share of a group's KV pool that requests hold.", leased / total, labels);
  if (group.decodes()) add_speculation(page, group, labels);
}

}  // namespace

void add_sglang_metrics(Exposition& page, const msg::Survey& survey, const Surveyed& gateways,
                        const std::string& model) {
  if (is_of_a_worker(survey)) return;
  const Labels labels{{"model_name", model}};
  const double page_tokens = vitals_of(one_with(survey, msg::Vitals::kGroup)).group().page_tokens();
  if (gateways.has_summary()) add_requests(page, gateways, labels);
  for (const Surveyed* leader : all_with(survey, msg::Vitals::kGroup)) add_group(page, *leader, labels);
  const msg::TierVitals tiers = all_tiers(survey);
  if (tiers.host_capacity() == 0 || page_tokens == 0) return;
  page.add("sglang:hicache_host_used_tokens", "Tokens in the host cache tier.",
           tiers.host_pages() * page_tokens, labels);
  page.add("sglang:hicache_host_total_tokens", "Size of the host cache tier, in tokens.",
           tiers.host_capacity() * page_tokens, labels);
}

}  // namespace baton::monitor
