#include "actors/observe/monitor/history.hpp"

#include <numeric>

#include "actors/front/gateway/histogram.hpp"
#include "actors/observe/monitor/findings.hpp"

namespace baton::monitor {
namespace {

// A cause that comes back sooner than this is the same episode. That also bounds their number.
constexpr auto shortest_break = std::chrono::minutes(1);

double slowest_since(const msg::Histogram& before, const msg::Histogram& now) {
  std::vector<std::int64_t> counts(now.counts().begin(), now.counts().end());
  for (int bucket = 0; bucket < std::min(before.counts_size(), now.counts_size()); ++bucket)
    counts[bucket] -= before.counts(bucket);
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  if (counts.empty() || counts.back() == 0) return 0;
  const auto bucket = std::ranges::lower_bound(counts, counts.back() - counts.back() / 100) - counts.begin();
  return actors::latency_bounds[std::min<std::size_t>(bucket, actors::latency_bounds.size() - 1)];
}

}  // namespace

// That groups are down while a cluster first starts is no trouble to remember.
void History::note(const msg::Survey& survey, Time now) {
  has_served_ = has_served_ || vitals_of(one_with(survey, msg::Vitals::kQueue)).queue().serving();
  if (has_served_) note_causes(survey, now);
  if (!counted_at_ || now - *counted_at_ >= interval / 2) note_counts(survey, now);
  std::erase_if(episodes_, [now](const Episode& episode) { return now - episode.seen_at > length; });
  while (!points_.empty() && now - points_.front().at > length) points_.pop_front();
}

void History::note_causes(const msg::Survey& survey, Time now) {
  for (const Finding& finding : diagnose(survey).findings) {
    const auto open = std::ranges::find_if(episodes_, [&](const Episode& episode) {
      return episode.cause == finding.cause && now - episode.seen_at < shortest_break;
    });
    Episode& episode = open != episodes_.end()
                           ? *open
                           : episodes_.emplace_back(Episode{.cause = finding.cause, .began_at = now});
    episode.what = finding.what;
    episode.seen_at = now;
  }
}

// A node that has lost its coordinator sees only its own gateway, so it counts nothing meanwhile.
void History::note_counts(const msg::Survey& survey, Time now) {
  if (is_of_a_worker(survey)) return;
  if (!counted_at_ && node_vitals(survey).name().empty())
    counted_at_ = now;  // Its one gateway counts from 0.
  const Surveyed gateways = totals_.of(survey);
  if (!gateways.has_summary()) return;
  const msg::RequestVitals& vitals = vitals_of(gateways).requests();
  if (counted_at_ && now > *counted_at_) {
    Point point{.at = now,
                .seconds = std::chrono::duration<double>(now - *counted_at_).count(),
                .counts = vitals.counts(),
                .slowest_first_token = slowest_since(counted_.first_token(), vitals.first_token())};
    add_fields(counted_.counts(), point.counts, -1);
    points_.push_back(std::move(point));
  }
  counted_at_ = now;
  *counted_.mutable_counts() = vitals.counts();
  *counted_.mutable_first_token() = vitals.first_token();
}

}  // namespace baton::monitor
