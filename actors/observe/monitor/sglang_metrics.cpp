#include "actors/observe/monitor/metrics.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {
namespace {

using Counts = RecentCounts::Counts;

constexpr const char* help =
    "SGLang's metric of the same name, as baton measures it. baton's docs/sglang.md defines each.";

void add_requests(Exposition& page, const Surveyed& gateway, const Labels& labels) {
  const msg::RequestVitals& vitals = vitals_of(gateway).requests();
  const Counts& counts = vitals.counts();
  const auto ended = [&](msg::Cause cause) { return vitals.endings().empty() ? 0 : vitals.endings(cause); };
  const auto add = [&](const std::string& name, const auto& value) {
    page.add("sglang:" + name, help, value, labels);
  };
  add("num_requests_total",
      ended(msg::CAUSE_END_TOKEN) + ended(msg::CAUSE_LENGTH) + ended(msg::CAUSE_STOP_STRING));
  add("num_aborted_requests_total", ended(msg::CAUSE_HANG_UP) + ended(msg::CAUSE_CANCELLED));
  add("num_retracted_requests_total", counts.preemptions());
  add("prompt_tokens_total", counts.prompt_tokens());
  add("generation_tokens_total", counts.output_tokens());
  add("queue_time_seconds", vitals.queue_wait());
  add("time_to_first_token_seconds", vitals.first_token());
  add("inter_token_latency_seconds", vitals.inter_token());
  add("e2e_request_latency_seconds", vitals.duration());
  add("num_queue_reqs", backlog_in(gateway, msg::STAGE_QUEUED).requests);
  add("num_decode_prealloc_queue_reqs", backlog_in(gateway, msg::STAGE_RESERVING).requests);
  add("num_decode_transfer_queue_reqs", backlog_in(gateway, msg::STAGE_HANDING_OFF).requests);

  const SglangRates rates = sglang_rates(gateway);
  add("gen_throughput", rates.output_tokens);
  add("cache_hit_rate", rates.cache_hits);
  for (const auto& [source, tokens] : {std::pair{"device", counts.device_tokens()},
                                       {"host", counts.host_tokens()},
                                       {"storage", counts.storage_tokens()}}) {
    page.add("sglang:cached_tokens_total", help, tokens, {labels.front(), {"cache_source", source}});
  }
}

void add_group(Exposition& page, const Surveyed& leader, Labels labels) {
  const msg::GroupVitals& group = vitals_of(leader).group();
  const char* role = group.prefills() ? "prefill" : "decode";
  labels.emplace_back("engine_type", group.prefills() && group.decodes() ? "unified" : role);
  labels.emplace_back("tp_rank", "0");
  labels.emplace_back("group", actors::group_of(leader.child().address().process()));
  const double leased = leader.summary().leased_pages();
  const double total = leader.summary().total_pages();
  page.add("sglang:num_running_reqs", help, group.sequences(), labels);
  page.add("sglang:num_used_tokens", help, leased * group.page_tokens(), labels);
  page.add("sglang:max_total_num_tokens", help, total * group.page_tokens(), labels);
  page.add("sglang:token_usage", help, leased / total, labels);
}

}  // namespace

void add_sglang_metrics(Exposition& page, const msg::Survey& survey, const std::string& model) {
  if (is_of_a_worker(survey)) return;
  const Labels labels{{"model_name", model}};
  const double page_tokens = vitals_of(one_with(survey, msg::Vitals::kGroup)).group().page_tokens();
  for (const Surveyed& actor : survey.actors()) {
    const msg::Vitals& vitals = vitals_of(actor);
    if (vitals.has_requests()) add_requests(page, actor, labels);
    if (vitals.has_group()) add_group(page, actor, labels);
  }
  const msg::TierVitals tiers = all_tiers(survey);
  if (tiers.host_capacity() == 0 || page_tokens == 0) return;
  page.add("sglang:hicache_host_used_tokens", help, tiers.host_pages() * page_tokens, labels);
  page.add("sglang:hicache_host_total_tokens", help, tiers.host_capacity() * page_tokens, labels);
}

}  // namespace baton::monitor
