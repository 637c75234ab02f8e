// The findings that name what has run out: prefill's time, decode's pages or slots, or the front's threads or
// memory.
#include <fmt/format.h>

#include <cmath>

#include "actors/observe/monitor/examination.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::monitor {
namespace {

using msg::Vitals;

std::vector<const Surveyed*> leaders_that(const Examination& exam, bool (msg::GroupVitals::*does)() const) {
  std::vector<const Surveyed*> all = all_with(exam.survey, Vitals::kGroup);
  std::erase_if(all, [does](const Surveyed* leader) { return !(vitals_of(*leader).group().*does)(); });
  return all;
}

std::vector<std::string> names_of(const std::vector<const Surveyed*>& leaders) {
  std::vector<std::string> names;
  for (const Surveyed* leader : leaders) names.push_back(group_name(*leader));
  return names;
}

void add_lack_of_pages(Examination& exam, const std::string& evidence, std::int64_t preemptions) {
  int leased = 0;
  int total = 0;
  const auto decoders = leaders_that(exam, &msg::GroupVitals::decodes);
  for (const Surveyed* leader : decoders) {
    leased += leader->summary().leased_pages();
    total += leader->summary().total_pages();
  }
  exam.findings.push_back(
      {"decode_pages", names_of(decoders),
       fmt::format("Decode is out of pages: {} of {} are leased in {}, and {} requests were preempted. {}",
                   leased, total, fmt::join(names_of(decoders), " and "), preemptions, evidence),
       "Raise kv_tokens or mem_fraction, use a smaller kv_dtype, or add a replica."});
}

void add_prefill_overload(Examination& exam, const std::string& evidence) {
  double rate = 0;
  const auto prefillers = leaders_that(exam, &msg::GroupVitals::prefills);
  for (const Surveyed* leader : prefillers) rate += vitals_of(*leader).group().prefill_rate();
  const bool has_limits = node_vitals(exam.survey).settings().limits().enabled();
  exam.findings.push_back(
      {"prefill_overload", names_of(prefillers),
       fmt::format("Prefill is overloaded: prompts come faster than the {:.0f} tokens a second of {}. {}",
                   rate, fmt::join(names_of(prefillers), " and "), evidence),
       has_limits ? "Add prefill replicas, or send less. More KV memory would not help."
                  : "The admission limits are off: turn them on with `set enabled true`. Then add prefill "
                    "replicas, or send less."});
}

// How long the group has lately been idle for lack of credit.
double throttled_seconds(const Surveyed& leader) {
  const msg::GroupVitals& group = vitals_of(leader).group();
  const double since = seconds_since(leader, group.throttled_at());
  return group.throttled_seconds() * std::exp(-since / window_seconds) + (group.is_throttled() ? since : 0);
}

}  // namespace

void find_saturated_front(Examination& exam) {
  std::vector<const Surveyed*> held_back = all_with(exam.survey, Vitals::kGroup);
  std::erase_if(held_back,
                [](const Surveyed* leader) { return throttled_seconds(*leader) < long_wait_seconds; });
  if (held_back.empty()) return;
  const Surveyed& most =
      *std::ranges::max(held_back, {}, [](const Surveyed* leader) { return throttled_seconds(*leader); });
  exam.findings.push_back(
      {"front_saturated",
       {"front"},
       fmt::format("The front is saturated: tokens come faster than it passes them on, so it holds back {}. "
                   "{} has lately been idle for {:.1f} s.",
                   fmt::join(names_of(held_back), " and "), group_name(most), throttled_seconds(most)),
       "See what else runs on the gateways' cores, or run more gateways. Logprobs cost them the most."});
}

void find_overload(Examination& exam) {
  const RecentCounts& lately = exam.lately;
  const Backlog queue = backlog_in(exam.gateway, msg::STAGE_QUEUED);
  const Backlog in_groups = backlog_in(exam.gateway, msg::STAGE_AWAITING_PREFILL);
  const std::int64_t refused =
      lately(&Counts::refused) - lately(&Counts::refused_by_gateway) - lately(&Counts::refused_for_memory);
  const std::int64_t preemptions = lately(&Counts::preemptions) - lately(&Counts::displacements);
  const std::int64_t lent = lately(&Counts::lent_prompts);
  const bool queue_is_long = queue.oldest_seconds >= long_wait_seconds || refused > 0;
  if (!queue_is_long && preemptions == 0 && lent == 0 && in_groups.oldest_seconds < long_wait_seconds) return;

  std::string evidence =
      fmt::format("In the last {} s, {} of {} requests were refused.", window_seconds,
                  lately(&Counts::refused), std::max(lately(&Counts::received), lately(&Counts::refused)));
  if (refused > 0) evidence += fmt::format(" The last reason was that {}.", exam.requests.queue_refusal());
  if (queue.requests > 0)
    evidence +=
        fmt::format(" The queue holds {}, the oldest for {:.1f} s.", queue.requests, queue.oldest_seconds);
  if (in_groups.oldest_seconds >= long_wait_seconds)
    evidence +=
        fmt::format(" An admitted prompt has waited {:.1f} s for its first step.", in_groups.oldest_seconds);
  if (lent > 0) evidence += fmt::format(" Decode prefilled {} itself, which slows its streams.", lent);

  const msg::Bottleneck bottleneck =
      queue_is_long ? vitals_of(one_with(exam.survey, Vitals::kQueue)).queue().bottleneck()
                    : msg::BOTTLENECK_PREFILL;
  if (bottleneck == msg::BOTTLENECK_DECODE_PAGES || preemptions > 0)
    return add_lack_of_pages(exam, evidence, preemptions);
  if (bottleneck == msg::BOTTLENECK_PREFILL) return add_prefill_overload(exam, evidence);
  const auto groups = names_of(leaders_that(exam, &msg::GroupVitals::decodes));
  exam.findings.push_back(
      {"decode_slots", groups,
       fmt::format("Decode is full: {} runs as many requests as it may. {}",
                   groups.size() == 1 ? groups.front() : fmt::format("each of its {} groups", groups.size()),
                   evidence),
       "Raise max_running_requests, or add a replica."});
}

void find_gateway_overload(Examination& exam) {
  std::vector<std::string> evidence;
  if (const std::int64_t refused = exam.lately(&Counts::refused_by_gateway); refused > 0) {
    evidence.push_back(fmt::format("in the last {} s it refused {} requests, the last with {:?}",
                                   window_seconds, refused, exam.requests.gateway_refusal()));
  }
  for (const msg::GatewayStage stage : {msg::GATEWAY_TOKENIZING, msg::GATEWAY_COMPILING}) {
    const Backlog backlog = backlog_in(exam.gateway, stage);
    if (backlog.oldest_seconds < long_wait_seconds) continue;
    evidence.push_back(fmt::format("{} requests are {} or waiting to, the oldest for {:.1f} s",
                                   backlog.requests, actors::stage_name(stage), backlog.oldest_seconds));
  }
  if (evidence.empty()) return;
  exam.findings.push_back({"gateway_overload",
                           {"front/gateway"},
                           fmt::format("The gateway is overloaded: {}.", fmt::join(evidence, "; ")),
                           "Give the front more cores, or send fewer long prompts and new schemas. If "
                           "connections ran out, raise max_connections."});
}

void find_lack_of_memory(Examination& exam) {
  const std::int64_t refused = exam.lately(&Counts::refused_for_memory);
  if (refused == 0) return;
  exam.findings.push_back(
      {"front_memory",
       {"front/gateway"},
       fmt::format("The front is out of memory: in the last {} s it refused {} requests, the last since {}.",
                   window_seconds, refused, exam.requests.memory_refusal()),
       "Raise max_request_memory, or have clients stream their long answers and read them promptly."});
}

}  // namespace baton::monitor
