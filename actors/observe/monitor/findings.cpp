#include "actors/observe/monitor/findings.hpp"

#include <fmt/format.h>

#include "actors/observe/monitor/examination.hpp"

namespace baton::monitor {
namespace {

constexpr double cache_window_seconds = 60;

std::string describe_load(const Examination& exam) {
  if (!exam.gateway.has_summary()) return {};
  const std::int64_t served = exam.lately(&Counts::first_tokens);
  const std::string live = fmt::format("Live requests: {}", vitals_of(exam.gateway).requests().live_size());
  if (served == 0) return fmt::format("{}. None got its first token in the last {} s.", live, window_seconds);
  return fmt::format("{}. In the last {} s, {} got their first token, after {:.2f} s on average.", live,
                     window_seconds, served,
                     exam.lately(&Counts::first_token_seconds) / static_cast<double>(served));
}

std::string advise_on_cache(const Examination& exam) {
  const RecentCounts minute(exam.gateway, cache_window_seconds);
  const std::int64_t computed = minute(&Counts::prompt_tokens) - minute(&Counts::device_tokens) -
                                minute(&Counts::host_tokens) - minute(&Counts::storage_tokens);
  if (computed == 0) return {};
  const msg::TierVitals tiers = all_tiers(exam.survey);
  if (tiers.host_pages() < tiers.host_capacity() / 10 * 9) {
    return fmt::format("More host cache would not help: only {} of its {} pages are in use.",
                       tiers.host_pages(), tiers.host_capacity());
  }
  const std::int64_t percent = 100 * minute(&Counts::missed_tokens) / computed;
  return fmt::format(
      "More host cache would {}: {}% of the prompt tokens computed in the last minute had been computed "
      "before.",
      percent >= 20 ? "help" : "not help", percent);
}

std::string describe_numerics(const Examination& exam) {
  if (const auto variances = batch_variances(exam.survey); !variances.empty()) {
    const auto& [group, step] = *variances.begin();
    return fmt::format("Same bits does not hold on {}: when it started, {} changed a token's logits.", group,
                       step);
  }
  std::vector<std::string> parts;
  for (const auto& [id, groups] : groups_by_numerics(exam.survey))
    parts.push_back(fmt::format("{} on {}", id, fmt::join(groups, ", ")));
  if (parts.size() < 2) return {};
  return fmt::format("Same bits does not hold across these groups, whose numerics differ: {}.",
                     fmt::join(parts, "; "));
}

std::vector<std::string> remarks_on_files(const msg::NodeVitals& node) {
  std::vector<std::string> remarks;
  const msg::StaleFiles& stale = node.stale_files();
  constexpr const char* differs = "The config on disk is not the one that runs";
  if (!stale.error().empty())
    remarks.push_back(fmt::format("{}, and cannot be used: {}", differs, stale.error()));
  if (!stale.to_reload().empty())
    remarks.push_back(
        fmt::format("{}. `reload` would apply: {}.", differs, fmt::join(stale.to_reload(), "; ")));
  if (!stale.to_restart().empty())
    remarks.push_back(
        fmt::format("{}. A restart is needed for: {}.", differs, fmt::join(stale.to_restart(), "; ")));
  if (!stale.program().empty())
    remarks.push_back(
        fmt::format("The program on disk is not the one that runs: {} has been replaced or removed. Version "
                    "{} runs until a restart.",
                    stale.program(), node.version()));
  if (!node.regrouping().empty())
    remarks.push_back(fmt::format("A reload is under way: {}.", node.regrouping()));
  if (has_failed_reload(node))
    remarks.push_back(fmt::format("The groups are not those of the config, since a reload failed: {}",
                                  node.last_reload().error()));
  return remarks;
}

// Nodes usually have the same to say, so each remark stands once.
std::vector<std::string> describe_files(const msg::Survey& survey) {
  std::map<std::string, std::vector<std::string>> nodes_by_remark;
  for (const Surveyed* actor : all_with(survey, msg::Vitals::kNode)) {
    const msg::NodeVitals& node = vitals_of(*actor).node();
    for (const std::string& remark : remarks_on_files(node)) nodes_by_remark[remark].push_back(node.name());
  }
  std::vector<std::string> remarks;
  for (const auto& [remark, nodes] : nodes_by_remark)
    remarks.push_back(nodes.front().empty() ? remark
                                            : fmt::format("On {}: {}", fmt::join(nodes, ", "), remark));
  return remarks;
}

}  // namespace

Diagnosis diagnose(const msg::Survey& survey) {
  Examination exam{survey};
  for (const auto find : {find_missing_nodes, find_frozen, find_restarts}) find(exam);
  // A queue that builds up behind a broken part is only a symptom, so only the first of these is named.
  for (const auto find : {find_drained, find_stuck_steps, find_slow_ranks, find_failed_handoffs,
                          find_slow_handoff, find_saturated_front, find_overload}) {
    if (exam.findings.empty()) find(exam);
  }
  for (const auto find :
       {find_gateway_overload, find_lack_of_memory, find_slow_storage, find_overflows, find_impatience})
    find(exam);
  for (const auto find : {find_unserved, find_long_wait}) {
    if (exam.findings.empty()) find(exam);
  }
  // Slow clients and tenants explain only their own troubles, and the other two explain none.
  for (const auto find : {find_flooding_tenant, find_limited_tenants, find_wrong_bits, find_election_trouble,
                          find_slow_clients})
    find(exam);
  return {std::move(exam.findings), describe_load(exam), advise_on_cache(exam), describe_numerics(exam),
          describe_files(survey)};
}

std::string to_text(const Diagnosis& diagnosis) {
  std::string text = diagnosis.findings.empty() ? fmt::format("Nothing is wrong. {}\n", diagnosis.load) : "";
  for (const Finding& finding : diagnosis.findings)
    text += fmt::format("{}\n{}\n\n", finding.what, finding.advice);
  for (const std::string& remark : {diagnosis.cache_advice, diagnosis.numerics})
    text += remark.empty() ? "" : remark + "\n";
  for (const std::string& remark : diagnosis.files) text += remark + "\n";
  return text;
}

}  // namespace baton::monitor
