#include "actors/cli/bench/summary.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace baton::bench {
namespace {

Percentiles percentiles(std::vector<double> times) {
  if (times.empty()) return {};
  std::sort(times.begin(), times.end());
  const auto at = [&times](std::size_t percent) { return times[(times.size() * percent + 99) / 100 - 1]; };
  return {times.size(), at(50), at(90), at(99), times.back()};
}

void add_counts(const Result& result, Summary& summary) {
  for (const Try& record : result.tries) {
    if (record.attempt == 1) ++summary.requests;
    ++summary.tries[record.outcome];
    if (record.outcome != Outcome::completed) continue;
    summary.prompt_tokens += record.usage.prompt_tokens;
    summary.cached_tokens += record.usage.cached_tokens;
    summary.output_tokens += record.usage.output_tokens;
    if (record.usage_is_estimated) ++summary.estimated_usages;
  }
  summary.requests_per_second = summary.tries[Outcome::completed] / result.seconds;
  summary.prompt_tokens_per_second = static_cast<double>(summary.prompt_tokens) / result.seconds;
  summary.output_tokens_per_second = static_cast<double>(summary.output_tokens) / result.seconds;
}

void add_latencies(const Result& result, Summary& summary) {
  std::vector<double> ttft;
  std::vector<double> ttft_with_retries;
  std::vector<double> total;
  std::vector<double> refusal;
  std::vector<double> lateness;
  for (const Try& record : result.tries) {
    lateness.push_back(record.sent - record.planned);
    if (record.is_refusal()) refusal.push_back(record.ended - record.planned);
    if (!record.first_token) continue;
    ttft.push_back(*record.first_token - record.planned);
    if (record.outcome != Outcome::completed) continue;
    ttft_with_retries.push_back(*record.first_token - record.first_planned);
    total.push_back(record.ended - record.planned);
  }
  summary.ttft = percentiles(std::move(ttft));
  summary.ttft_with_retries = percentiles(std::move(ttft_with_retries));
  summary.inter_token = percentiles(result.token_gaps);
  summary.total = percentiles(std::move(total));
  summary.refusal = percentiles(std::move(refusal));
  summary.lateness = percentiles(std::move(lateness));
}

std::vector<LengthBucket> length_buckets(const Result& result) {
  std::map<int, int> tries;
  std::map<int, std::vector<double>> refusals;
  for (const Try& record : result.tries) {
    const int least = static_cast<int>(std::bit_floor(static_cast<unsigned>(record.asked_prompt_tokens)));
    ++tries[least];
    if (record.is_refusal()) refusals[least].push_back(record.ended - record.planned);
  }
  std::vector<LengthBucket> buckets;
  for (const auto& [least, count] : tries) {
    buckets.push_back({least, least + (least - 1), count, percentiles(refusals[least])});
  }
  return buckets;
}

std::size_t second_of(double time) {
  return static_cast<std::size_t>(time);
}

std::vector<Second> timeline(const Result& result) {
  std::vector<Second> seconds(second_of(result.seconds) + 1);
  std::map<std::size_t, std::vector<double>> ttfts;
  for (const Try& record : result.tries) {
    ++seconds.at(second_of(record.sent)).sent;
    Second& last = seconds.at(second_of(record.ended));
    ++last.ended[record.outcome];
    if (record.outcome == Outcome::completed) last.output_tokens += record.usage.output_tokens;
    if (record.first_token) ttfts[second_of(record.planned)].push_back(*record.first_token - record.planned);
  }
  for (const auto& [second, times] : ttfts) seconds.at(second).ttft = percentiles(times);
  int open = 0;
  for (Second& second : seconds) {
    open += second.sent;
    for (const int count : second.ended.values) open -= count;
    second.open = open;
  }
  return seconds;
}

}  // namespace

Summary summarize(const Result& result) {
  Summary summary;
  add_counts(result, summary);
  add_latencies(result, summary);
  summary.lengths = length_buckets(result);
  summary.timeline = timeline(result);
  return summary;
}

}  // namespace baton::bench
