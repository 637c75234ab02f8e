#include "actors/cli/bench/report.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

namespace baton::bench {
namespace {

// Past this, the generator's own delay is a visible part of the latencies.
constexpr double tolerable_lateness = 0.05;

std::string describe_time(double seconds) {
  return seconds < 1 ? fmt::format("{:.1f} ms", seconds * 1000) : fmt::format("{:.2f} s", seconds);
}

std::string totals(const Result& result, const Summary& summary) {
  std::string text = fmt::format("{:?} at {}, {:.1f} s{}\n\n", result.model, result.url, result.seconds,
                                 result.interrupted ? ", interrupted" : "");
  text += fmt::format("Requests  {} of {} completed\n", summary.tries[Outcome::completed], summary.requests);
  text += fmt::format("Tries     {}\n", describe_counts(summary.tries));
  text += fmt::format("Goodput   {:.2f} requests/s, {:.1f} prompt tokens/s, {:.1f} output tokens/s\n",
                      summary.requests_per_second, summary.prompt_tokens_per_second,
                      summary.output_tokens_per_second);
  if (summary.cached_tokens > 0) {
    text += fmt::format("Cached    {} of {} prompt tokens\n", summary.cached_tokens, summary.prompt_tokens);
  }
  return text;
}

std::string table_row(std::string_view name, const std::array<std::string, 4>& cells) {
  return fmt::format("{:<20}{:>13}{:>13}{:>13}{:>13}\n", name, cells[0], cells[1], cells[2], cells[3]);
}

std::string latency_row(const char* name, const Percentiles& times) {
  if (times.count == 0) return {};
  return table_row(name, {describe_time(times.p50), describe_time(times.p90), describe_time(times.p99),
                          describe_time(times.max)});
}

std::string latencies(const Result& result, const Summary& summary) {
  const bool has_retries = std::ssize(result.tries) > summary.requests;
  std::string text = "\n" + table_row("", {"p50", "p90", "p99", "max"});
  text += latency_row("First token", summary.ttft);
  if (has_retries) text += latency_row("  with retries", summary.ttft_with_retries);
  text += latency_row("Between tokens", summary.inter_token);
  text += latency_row("Whole answer", summary.total);
  text += latency_row("Refusal", summary.refusal);
  return text + latency_row("Generator lateness", summary.lateness);
}

std::string length_row(const LengthBucket& bucket) {
  const Percentiles& times = bucket.refusal;
  const double share = static_cast<double>(times.count) / bucket.tries;
  const auto time = [&times](double seconds) { return times.count == 0 ? "-" : describe_time(seconds); };
  return table_row(
      fmt::format("{} to {}", bucket.least, bucket.most),
      {std::to_string(bucket.tries), fmt::format("{:.0f}%", 100 * share), time(times.p50), time(times.max)});
}

std::string refusals_by_length(const Summary& summary) {
  if (summary.refusal.count == 0) return {};
  std::string text = "\n" + table_row("Prompt tokens", {"tries", "refused", "refusal p50", "refusal max"});
  for (const LengthBucket& bucket : summary.lengths) text += length_row(bucket);
  return text;
}

// Error messages often differ only in their numbers, so one message is shown for each outcome and status.
std::string errors(const Result& result) {
  std::map<std::pair<Outcome, int>, std::vector<const Try*>> kinds;
  for (const Try& record : result.tries) {
    if (!record.error.empty()) kinds[{record.outcome, record.status}].push_back(&record);
  }
  std::string text = kinds.empty() ? "" : "\nErrors, with the first of each kind\n";
  for (const auto& [kind, records] : kinds) {
    const Try& first = *records.front();
    const std::string status = first.status == 0 ? "no status" : fmt::format("status {}", first.status);
    text +=
        fmt::format("{:>8} {}, {}: {}\n", records.size(), names_of(first.outcome).key, status, first.error);
  }
  return text;
}

std::string caveats(const Summary& summary) {
  std::string text;
  if (summary.estimated_usages > 0) {
    text += fmt::format("\n{} answers had no usage, so their token counts are estimates.\n",
                        summary.estimated_usages);
  }
  if (summary.lateness.p99 > tolerable_lateness) {
    text += "\nThe generator ran late, and the latencies include that. Give it a core of its own.\n";
  }
  return text;
}

}  // namespace

std::string describe_counts(const ByOutcome<int>& counts) {
  std::string text = fmt::format("{} completed", counts[Outcome::completed]);
  for (const OutcomeNames& names : outcomes) {
    if (names.outcome == Outcome::completed || counts[names.outcome] == 0) continue;
    text += fmt::format(", {} {}", counts[names.outcome], names.label);
  }
  return text;
}

std::string describe_run(const Result& result, const Summary& summary) {
  return totals(result, summary) + latencies(result, summary) + refusals_by_length(summary) + errors(result) +
         caveats(summary);
}

}  // namespace baton::bench
