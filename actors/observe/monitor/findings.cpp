#include "actors/observe/monitor/findings.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "actors/front/admission/limits.hpp"
#include "actors/front/gateway/meter.hpp"
#include "actors/node/membership/standing.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {
namespace {

using Counts = RecentCounts::Counts;
using msg::Vitals;

constexpr double window_seconds = 10;
constexpr double cache_window_seconds = 60;
// One overflow is enough for an alert, so the window is long enough that no scrape misses it.
constexpr double overflow_window_seconds = 60;
constexpr double long_wait_seconds = 1;
constexpr int failures_of_a_loop = 3;

std::string group_name(const Surveyed& rank) {
  return std::string(actors::group_of(rank.child().address().process()));
}

class Diagnoser {
 public:
  explicit Diagnoser(const msg::Survey& survey)
      : survey_(survey), gateway_(one_with(survey, Vitals::kRequests)), lately_(gateway_, window_seconds) {}

  // A queue that builds up behind a broken part is only a symptom, so only the broken part is named.
  Diagnosis diagnose() && {
    find_missing_nodes();
    find_frozen();
    for (const Surveyed* supervisor : all_with(survey_, Vitals::kSupervisor)) find_restarts(*supervisor);
    if (findings_.empty()) find_drained();
    if (findings_.empty()) find_stuck_steps();
    if (findings_.empty()) find_slow_ranks();
    if (findings_.empty()) find_slow_handoff();
    if (findings_.empty()) find_overload();
    for (const Surveyed* manager : all_with(survey_, Vitals::kTiers)) find_slow_storage(*manager);
    find_overflows();
    find_impatience();
    return {std::move(findings_), describe_load(), advise_on_cache(), describe_numerics()};
  }

 private:
  // A node that left in an orderly way is reported only if some request cannot be served without it. A
  // drained node is left to find_drained().
  void find_missing_nodes() {
    const char* advice =
        "A node joins by itself once it runs and can reach the first. Its log says why it cannot.";
    const Surveyed& uplink = one_with(survey_, Vitals::kUplink);
    if (is_of_a_worker(survey_) && !vitals_of(uplink).uplink().joined()) {
      findings_.push_back({"node_down",
                           {node_vitals(survey_).name()},
                           fmt::format("Not in the cluster: it is {}.", uplink.summary().detail()),
                           advice});
    }
    for (const actors::Standing& worker : workers_in(survey_)) {
      const bool is_drained =
          std::ranges::count(node_vitals(survey_).settings().drained_nodes(), worker.name()) > 0;
      if (actors::is_in_session(worker) || is_drained || (!actors::is_missed(worker) && serves_all()))
        continue;
      findings_.push_back(
          {"node_down", {worker.name()}, fmt::format("Node down: {}.", actors::describe(worker)), advice});
    }
  }

  bool serves_all() const {
    const msg::QueueVitals& queue = vitals_of(one_with(survey_, Vitals::kQueue)).queue();
    return queue.serving() && queue.too_large() == 0;
  }

  void find_frozen() {
    std::set<std::string> processes;
    for (const Surveyed& actor : survey_.actors()) {
      if (is_unresponsive(actor)) processes.insert(actors::unique_name(actor.child().address().process()));
    }
    if (processes.empty()) return;
    findings_.push_back(
        {"frozen",
         {processes.begin(), processes.end()},
         fmt::format("Frozen: {} gave no answer within a second.", fmt::join(processes, " and ")),
         "The watchdog restarts a process that is stopped or asleep. If it stays, it lacks a core or waits "
         "for a disk."});
  }

  void find_restarts(const Surveyed& supervisor) {
    const msg::SupervisorVitals& vitals = vitals_of(supervisor).supervisor();
    const std::string path = path_of(supervisor);
    const std::string& state = supervisor.summary().state();
    const auto failures = std::ranges::count_if(vitals.failures(), [&](std::int64_t time) {
      return seconds_since(supervisor, time) <= 3 * window_seconds;
    });
    if (failures >= failures_of_a_loop || state == "backing off") {
      findings_.push_back({"crash_loop",
                           {path},
                           fmt::format("Crash loop: {} failed {} times in {} s and is {}. The last time, {}.",
                                       path, failures, 3 * window_seconds, state, vitals.reason()),
                           "Read the log before each restart. A SIGKILL that nobody sent is the kernel's, "
                           "for lack of memory."});
    } else if (state == "starting" || state == "restarting") {
      findings_.push_back({"restarting",
                           {path},
                           fmt::format("Down: {} is {}{}{}.", path, state,
                                       vitals.reason().empty() ? "" : ", since ", vitals.reason()),
                           "Its requests wait, and go on when it is back."});
    }
  }

  void find_drained() {
    const std::vector<std::string> drained = actors::all_drained(node_vitals(survey_).settings());
    if (drained.empty() || serves_all()) return;
    findings_.push_back({"drained", drained,
                         fmt::format("Drained: with {} drained, some or all requests cannot be served.",
                                     fmt::join(drained, " and ")),
                         "Use the console's `undrain`."});
  }

  // Names a group and not a rank: the ranks of a group wait for each other, so a survey cannot tell which
  // rank is to blame.
  void find_stuck_steps() {
    for (const Surveyed* device : all_with(survey_, Vitals::kDevice)) {
      const msg::DeviceVitals& vitals = vitals_of(*device).device();
      const bool is_leaders = path_of(*device).ends_with("/rank-0/executor");
      if (!is_leaders || !vitals.has_working_since()) continue;
      const double seconds = seconds_since(*device, vitals.working_since());
      const double usual = vitals.steps() == 0 ? 0 : vitals.seconds() / vitals.steps();
      if (seconds < std::max(3 * long_wait_seconds, 20 * usual)) continue;
      const std::string earlier =
          vitals.steps() == 0 ? "it is its first" : fmt::format("its last ones took {:.3g} ms", 1000 * usual);
      findings_.push_back(
          {"slow_rank",
           {group_name(*device)},
           fmt::format("Slow step: {} has been on one for {:.1f} s, and {}.", group_name(*device), seconds,
                       earlier),
           "The watchdog restarts it if it makes no progress. Otherwise see what else runs on its cores."});
    }
  }

  void find_slow_ranks() {
    std::map<std::string, std::vector<const Surveyed*>> groups;
    for (const Surveyed* device : all_with(survey_, Vitals::kDevice)) {
      const msg::DeviceVitals& vitals = vitals_of(*device).device();
      if (vitals.steps() > 0 && seconds_since(*device, vitals.last_step_at()) < window_seconds)
        groups[group_name(*device)].push_back(device);
    }
    for (auto& [group, devices] : groups) {
      if (devices.size() > 1) find_slow_rank(devices);
    }
  }

  // The threshold is three times, because heads that are split unevenly can make a healthy rank take twice as
  // long as another.
  void find_slow_rank(std::vector<const Surveyed*>& devices) {
    const auto own_seconds = [](const Surveyed* device) {
      const msg::DeviceVitals& vitals = vitals_of(*device).device();
      return (vitals.seconds() - vitals.waiting_seconds()) / vitals.steps();
    };
    std::ranges::sort(devices, std::greater(), own_seconds);
    const double slowest = own_seconds(devices[0]);
    const double next = own_seconds(devices[1]);
    const double seconds_lost = (slowest - next) * vitals_of(*devices[0]).device().steps();
    if (slowest < 3 * next || seconds_lost < long_wait_seconds) return;
    const std::string& rank = devices[0]->child().address().process().name();
    findings_.push_back({"slow_rank",
                         {rank},
                         fmt::format("Slow rank: {} works {:.3g} ms on a step, and the others of its group, "
                                     "which wait for it, at most {:.3g} ms.",
                                     rank, 1000 * slowest, 1000 * next),
                         "See what else runs on its cores, and whether they are throttled."});
  }

  void find_slow_handoff() {
    Backlog now = backlog_in(gateway_, msg::STAGE_HANDING_OFF);
    const double mean = lately_(&Counts::handoff_seconds) / std::max<double>(lately_(&Counts::handoffs), 1);
    if (std::max(now.oldest_seconds, mean) < actors::slow_handoff_seconds) return;
    const auto& last = vitals_of(gateway_).requests().slow_handoff_groups();
    if (now.oldest_seconds < mean) now.groups_of_oldest.assign(last.begin(), last.end());
    findings_.push_back(
        {"slow_handoff", now.groups_of_oldest,
         fmt::format("Slow hand-off: KV from {} is still on its way {:.1f} s after its prefill has ended.",
                     fmt::join(now.groups_of_oldest, " to "), std::max(now.oldest_seconds, mean)),
         "See whether their transfer threads get a core, and their hosts reach each other. A smaller "
         "kv_dtype sends fewer bytes."});
  }

  void find_overload() {
    const Backlog queue = backlog_in(gateway_, msg::STAGE_QUEUED);
    const std::int64_t preemptions = lately_(&Counts::preemptions);
    if (queue.oldest_seconds < long_wait_seconds && lately_(&Counts::refused) == 0 && preemptions == 0)
      return;
    std::string evidence = fmt::format("In the last {} s, {} of {} requests were refused.", window_seconds,
                                       lately_(&Counts::refused), lately_(&Counts::received));
    if (queue.requests > 0)
      evidence +=
          fmt::format(" The queue holds {}, the oldest for {:.1f} s.", queue.requests, queue.oldest_seconds);
    const msg::Bottleneck bottleneck = vitals_of(one_with(survey_, Vitals::kQueue)).queue().bottleneck();
    if (bottleneck == msg::BOTTLENECK_DECODE_PAGES || preemptions > 0)
      return add_lack_of_pages(evidence, preemptions);
    if (bottleneck == msg::BOTTLENECK_PREFILL) return add_prefill_overload(evidence);
    const auto groups = names_of(leaders(&msg::GroupVitals::decodes));
    findings_.push_back({"decode_slots", groups,
                         fmt::format("Decode is full: {} runs as many requests as it may. {}",
                                     fmt::join(groups, " and "), evidence),
                         "Raise max_running_requests, or add a replica."});
  }

  void add_lack_of_pages(const std::string& evidence, std::int64_t preemptions) {
    int leased = 0;
    int total = 0;
    const auto decoders = leaders(&msg::GroupVitals::decodes);
    for (const Surveyed* leader : decoders) {
      leased += leader->summary().leased_pages();
      total += leader->summary().total_pages();
    }
    findings_.push_back(
        {"decode_pages", names_of(decoders),
         fmt::format("Decode is out of pages: {} of {} are leased in {}, and {} requests were preempted. {}",
                     leased, total, fmt::join(names_of(decoders), " and "), preemptions, evidence),
         "Raise kv_tokens or mem_fraction, use a smaller kv_dtype, or add a replica."});
  }

  void add_prefill_overload(const std::string& evidence) {
    double rate = 0;
    const auto prefillers = leaders(&msg::GroupVitals::prefills);
    for (const Surveyed* leader : prefillers) rate += vitals_of(*leader).group().prefill_rate();
    const bool has_limits = node_vitals(survey_).settings().limits().enabled();
    findings_.push_back(
        {"prefill_overload", names_of(prefillers),
         fmt::format("Prefill is overloaded: prompts come faster than the {:.0f} tokens a second of {}. {}",
                     rate, fmt::join(names_of(prefillers), " and "), evidence),
         has_limits ? "Add prefill replicas, or send less. More KV memory would not help."
                    : "The admission limits are off: turn them on with `set enabled true`. Then add prefill "
                      "replicas, or send less."});
  }

  void find_slow_storage(const Surveyed& manager) {
    const msg::TierVitals& tiers = vitals_of(manager).tiers();
    if (tiers.storage_capacity() == 0) return;
    const double silence = tiers.has_reading_since() ? seconds_since(manager, tiers.reading_since()) : 0;
    const double mean = lately_(&Counts::lookup_seconds) / std::max<double>(lately_(&Counts::lookups), 1);
    std::string evidence;
    if (const std::int64_t cut_short = lately_(&Counts::lookups_cut_short); cut_short > 0) {
      evidence = fmt::format("{} of {} lookups were given up", cut_short, lately_(&Counts::lookups));
    }
    if (tiers.has_writing_since() && seconds_since(manager, tiers.writing_since()) >= window_seconds) {
      evidence =
          fmt::format("a write has taken {:.0f} s so far", seconds_since(manager, tiers.writing_since()));
    }
    if (mean >= long_wait_seconds) evidence = fmt::format("requests wait {:.1f} s for it on average", mean);
    if (silence >= long_wait_seconds)
      evidence = fmt::format("a read has had no answer for {:.1f} s", silence);
    if (!tiers.write_error().empty()) evidence = "it takes no pages: " + tiers.write_error();
    if (evidence.empty()) return;
    findings_.push_back({"slow_storage",
                         {actors::unique_name(manager.child().address().process())},
                         fmt::format("Storage is slow or failing: {}.", evidence),
                         "Requests go on and lose hits. Check the disk behind storage_dir."});
  }

  void find_overflows() {
    const std::int64_t overflows = RecentCounts(gateway_, overflow_window_seconds)(&Counts::overflows);
    if (overflows == 0) return;
    const std::string& group = vitals_of(gateway_).requests().overflowed_on();
    findings_.push_back(
        {"nan",
         {group},
         fmt::format("NaN: in the last {} s, the model computed a NaN or an infinity for {} requests, which "
                     "failed. The last was on {}.",
                     overflow_window_seconds, overflows, group),
         "If the log names only one group, drain it and check its hardware. Otherwise check the weights."});
  }

  void find_impatience() {
    const std::int64_t gave_up = lately_(&Counts::gave_up);
    const std::int64_t served = lately_(&Counts::first_tokens);
    if (gave_up < 3 || 4 * gave_up < served) return;
    findings_.push_back(
        {"clients_give_up",
         {},
         fmt::format(
             "Clients give up: in the last {} s, {} left with nothing, while {} requests got a first token.",
             window_seconds, gave_up, served),
         "Set max_wait below their timeout, so that they are refused at once, or raise that timeout."});
  }

  std::string describe_load() const {
    if (!gateway_.has_summary()) return {};
    const std::int64_t served = lately_(&Counts::first_tokens);
    const std::string live = fmt::format("Live requests: {}", vitals_of(gateway_).requests().live_size());
    if (served == 0)
      return fmt::format("{}. None got its first token in the last {} s.", live, window_seconds);
    return fmt::format("{}. In the last {} s, {} got their first token, after {:.2f} s on average.", live,
                       window_seconds, served,
                       lately_(&Counts::first_token_seconds) / static_cast<double>(served));
  }

  std::string advise_on_cache() const {
    const RecentCounts minute(gateway_, cache_window_seconds);
    const std::int64_t computed = minute(&Counts::prompt_tokens) - minute(&Counts::device_tokens) -
                                  minute(&Counts::host_tokens) - minute(&Counts::storage_tokens);
    if (computed == 0) return {};
    const msg::TierVitals tiers = all_tiers(survey_);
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

  std::string describe_numerics() const {
    if (const auto variances = batch_variances(survey_); !variances.empty()) {
      const auto& [group, step] = *variances.begin();
      return fmt::format("Same bits does not hold on {}: when it started, {} changed a token's logits.",
                         group, step);
    }
    std::vector<std::string> parts;
    for (const auto& [id, groups] : groups_by_numerics(survey_))
      parts.push_back(fmt::format("{} on {}", id, fmt::join(groups, ", ")));
    if (parts.size() < 2) return {};
    return fmt::format("Same bits does not hold across these groups, whose numerics differ: {}.",
                       fmt::join(parts, "; "));
  }

  std::vector<const Surveyed*> leaders(bool (msg::GroupVitals::*does)() const) const {
    std::vector<const Surveyed*> all = all_with(survey_, Vitals::kGroup);
    std::erase_if(all, [does](const Surveyed* leader) { return !(vitals_of(*leader).group().*does)(); });
    return all;
  }

  static std::vector<std::string> names_of(const std::vector<const Surveyed*>& leaders) {
    std::vector<std::string> names;
    for (const Surveyed* leader : leaders) names.push_back(group_name(*leader));
    return names;
  }

  const msg::Survey& survey_;
  const Surveyed& gateway_;
  RecentCounts lately_;
  std::vector<Finding> findings_;
};

}  // namespace

Diagnosis diagnose(const msg::Survey& survey) {
  return Diagnoser(survey).diagnose();
}

std::string to_text(const Diagnosis& diagnosis) {
  std::string text = diagnosis.findings.empty() ? fmt::format("Nothing is wrong. {}\n", diagnosis.load) : "";
  for (const Finding& finding : diagnosis.findings)
    text += fmt::format("{}\n{}\n\n", finding.what, finding.advice);
  for (const std::string& remark : {diagnosis.cache_advice, diagnosis.numerics})
    text += remark.empty() ? "" : remark + "\n";
  return text;
}

}  // namespace baton::monitor
