// The findings that name a part of the cluster which is down, frozen, slow or failing.
#include <fmt/format.h>

#include <map>
#include <set>

#include "actors/front/admission/limits.hpp"
#include "actors/front/gateway/meter.hpp"
#include "actors/node/membership/standing.hpp"
#include "actors/observe/monitor/examination.hpp"

namespace baton::monitor {
namespace {

using msg::Vitals;

// One overflow is enough for an alert, so the window is long enough that no scrape misses it.
constexpr double overflow_window_seconds = 60;
constexpr int failures_of_a_loop = 3;

bool serves_all(const Examination& exam) {
  const msg::QueueVitals& queue = vitals_of(one_with(exam.survey, Vitals::kQueue)).queue();
  return queue.serving() && queue.too_large() == 0;
}

void find_restart(Examination& exam, const Surveyed& supervisor) {
  const msg::SupervisorVitals& vitals = vitals_of(supervisor).supervisor();
  const std::string path = path_of(supervisor);
  const std::string& state = supervisor.summary().state();
  const auto failures = std::ranges::count_if(vitals.failures(), [&](std::int64_t time) {
    return seconds_since(supervisor, time) <= 3 * window_seconds;
  });
  if (failures >= failures_of_a_loop || state == "backing off") {
    exam.findings.push_back(
        {"crash_loop",
         {path},
         fmt::format("Crash loop: {} failed {} times in {} s and is {}. The last time, {}.", path, failures,
                     3 * window_seconds, state, vitals.reason()),
         "Read the log before each restart. A SIGKILL that nobody sent is the kernel's, "
         "for lack of memory."});
  } else if (state == "starting" || state == "restarting") {
    exam.findings.push_back({"restarting",
                             {path},
                             fmt::format("Down: {} is {}{}{}.", path, state,
                                         vitals.reason().empty() ? "" : ", since ", vitals.reason()),
                             "Its requests wait, and go on when it is back."});
  }
}

// The threshold is three times, because heads that are split unevenly can make a healthy rank take twice as
// long as another.
void find_slow_rank(Examination& exam, std::vector<const Surveyed*>& devices) {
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
  exam.findings.push_back(
      {"slow_rank",
       {rank},
       fmt::format("Slow rank: {} works {:.3g} ms on a step, and the others of its group, "
                   "which wait for it, at most {:.3g} ms.",
                   rank, 1000 * slowest, 1000 * next),
       "See what else runs on its cores, and whether they are throttled."});
}

void find_slow_disk(Examination& exam, const Surveyed& manager) {
  const msg::TierVitals& tiers = vitals_of(manager).tiers();
  if (tiers.storage_capacity() == 0) return;
  const double silence = tiers.has_reading_since() ? seconds_since(manager, tiers.reading_since()) : 0;
  const double mean =
      exam.lately(&Counts::lookup_seconds) / std::max<double>(exam.lately(&Counts::lookups), 1);
  std::string evidence;
  if (const std::int64_t cut_short = exam.lately(&Counts::lookups_cut_short); cut_short > 0) {
    evidence = fmt::format("{} of {} lookups were given up", cut_short, exam.lately(&Counts::lookups));
  }
  if (tiers.has_writing_since() && seconds_since(manager, tiers.writing_since()) >= window_seconds) {
    evidence =
        fmt::format("a write has taken {:.0f} s so far", seconds_since(manager, tiers.writing_since()));
  }
  if (mean >= long_wait_seconds) evidence = fmt::format("requests wait {:.1f} s for it on average", mean);
  if (silence >= long_wait_seconds) evidence = fmt::format("a read has had no answer for {:.1f} s", silence);
  if (!tiers.write_error().empty()) evidence = "it takes no pages: " + tiers.write_error();
  if (evidence.empty()) return;
  exam.findings.push_back({"slow_storage",
                           {actors::unique_name(manager.child().address().process())},
                           fmt::format("Storage is slow or failing: {}.", evidence),
                           "Requests go on and lose hits. Check the disk behind storage_dir."});
}

}  // namespace

// A node that left in an orderly way is reported only if some request cannot be served without it. A
// drained node is left to find_drained().
void find_missing_nodes(Examination& exam) {
  const char* advice =
      "A node joins by itself once it runs and can reach the node that coordinates. Its log says why it "
      "cannot.";
  const Surveyed& uplink = one_with(exam.survey, Vitals::kUplink);
  if (is_of_a_worker(exam.survey) && !vitals_of(uplink).uplink().joined()) {
    exam.findings.push_back({"node_down",
                             {node_vitals(exam.survey).name()},
                             fmt::format("Not in the cluster: it is {}.", uplink.summary().detail()),
                             vitals_of(uplink).uplink().epoch().revision() > 0
                                 ? "If the coordinator's node has just failed, another takes over within "
                                   "seconds. Otherwise read this node's log."
                                 : advice});
  }
  for (const actors::Standing& worker : workers_in(exam.survey)) {
    const bool is_drained =
        std::ranges::count(node_vitals(exam.survey).settings().drained_nodes(), worker.name()) > 0;
    if (actors::is_in_session(worker) || is_drained || (!actors::is_missed(worker) && serves_all(exam)))
      continue;
    exam.findings.push_back(
        {"node_down", {worker.name()}, fmt::format("Node down: {}.", actors::describe(worker)), advice});
  }
}

// Every node that is in trouble has much the same to say, so only the first is quoted.
void find_election_trouble(Examination& exam) {
  std::vector<const Surveyed*> uplinks = all_with(exam.survey, Vitals::kUplink);
  std::erase_if(uplinks,
                [](const Surveyed* each) { return vitals_of(*each).uplink().election_trouble().empty(); });
  if (uplinks.empty()) return;
  std::vector<std::string> paths;
  for (const Surveyed* uplink : uplinks) paths.push_back(path_of(*uplink));
  exam.findings.push_back({"election", paths,
                           fmt::format("No new coordinator could be elected: {}.",
                                       vitals_of(*uplinks.front()).uplink().election_trouble()),
                           "Mend etcd, or the way to it. Until then, the cluster serves only while its "
                           "coordinator's node runs."});
}

void find_frozen(Examination& exam) {
  std::set<std::string> processes;
  for (const Surveyed& actor : exam.survey.actors()) {
    if (is_unresponsive(actor)) processes.insert(actors::unique_name(actor.child().address().process()));
  }
  if (processes.empty()) return;
  std::vector<std::string> names(processes.begin(), processes.end());
  std::ranges::replace(names, std::string(actors::node_name), std::string("the first node"));
  exam.findings.push_back(
      {"frozen",
       {processes.begin(), processes.end()},
       fmt::format("Frozen: {} gave no answer within a second.", fmt::join(names, " and ")),
       "The watchdog restarts a process that is stopped or asleep. If it stays, it lacks a core or waits "
       "for a disk."});
}

void find_restarts(Examination& exam) {
  for (const Surveyed* supervisor : all_with(exam.survey, Vitals::kSupervisor))
    find_restart(exam, *supervisor);
}

void find_drained(Examination& exam) {
  const std::vector<std::string> drained = actors::all_drained(node_vitals(exam.survey).settings());
  if (drained.empty() || serves_all(exam)) return;
  exam.findings.push_back({"drained", drained,
                           fmt::format("Drained: with {} drained, some or all requests cannot be served.",
                                       fmt::join(drained, " and ")),
                           "Use the console's `undrain`."});
}

// Names a group and not a rank: the ranks of a group wait for each other, so a survey cannot tell which
// rank is to blame.
void find_stuck_steps(Examination& exam) {
  for (const Surveyed* device : all_with(exam.survey, Vitals::kDevice)) {
    const msg::DeviceVitals& vitals = vitals_of(*device).device();
    const bool is_leaders = path_of(*device).ends_with("/rank-0/executor");
    if (!is_leaders || !vitals.has_working_since()) continue;
    const double seconds = seconds_since(*device, vitals.working_since());
    const double usual = vitals.steps() == 0 ? 0 : vitals.seconds() / vitals.steps();
    if (seconds < std::max(3 * long_wait_seconds, 20 * usual)) continue;
    const std::string earlier =
        vitals.steps() == 0 ? "it is its first" : fmt::format("its last ones took {:.3g} ms", 1000 * usual);
    exam.findings.push_back(
        {"slow_rank",
         {group_name(*device)},
         fmt::format("Slow step: {} has been on one for {:.1f} s, and {}.", group_name(*device), seconds,
                     earlier),
         "The watchdog restarts it if it makes no progress. Otherwise see what else runs on its cores."});
  }
}

void find_slow_ranks(Examination& exam) {
  std::map<std::string, std::vector<const Surveyed*>> groups;
  for (const Surveyed* device : all_with(exam.survey, Vitals::kDevice)) {
    const msg::DeviceVitals& vitals = vitals_of(*device).device();
    if (vitals.steps() > 0 && seconds_since(*device, vitals.last_step_at()) < window_seconds)
      groups[group_name(*device)].push_back(device);
  }
  for (auto& [group, devices] : groups) {
    if (devices.size() > 1) find_slow_rank(exam, devices);
  }
}

void find_failed_handoffs(Examination& exam) {
  const char* advice = "Check that their hosts reach each other. The log has the reason for each failure.";
  const Surveyed& queue = one_with(exam.survey, Vitals::kQueue);
  for (const auto& cut : vitals_of(queue).queue().cuts()) {
    const double left = -seconds_since(queue, cut.avoid_until());
    if (left <= 0) continue;
    exam.findings.push_back({"slow_handoff",
                             {cut.groups().begin(), cut.groups().end()},
                             fmt::format("Failed hand-off: KV from {} did not arrive. Requests avoid the way "
                                         "between their nodes, and one will try it again in {:.0f} s.",
                                         fmt::join(cut.groups(), " to "), left),
                             advice});
  }
  const std::int64_t failures = exam.lately(&Counts::failed_handoffs);
  if (failures == 0 || !exam.findings.empty()) return;
  const auto& groups = exam.requests.failed_handoff_groups();
  exam.findings.push_back(
      {"slow_handoff",
       {groups.begin(), groups.end()},
       fmt::format(
           "Failed hand-off: in the last {} s, the KV of {} requests did not arrive. The last was from {}.",
           window_seconds, failures, fmt::join(groups, " to ")),
       advice});
}

void find_slow_handoff(Examination& exam) {
  Backlog now = backlog_in(exam.gateway, msg::STAGE_HANDING_OFF);
  const double mean =
      exam.lately(&Counts::handoff_seconds) / std::max<double>(exam.lately(&Counts::handoffs), 1);
  if (std::max(now.oldest_seconds, mean) < actors::slow_handoff_seconds) return;
  const auto& last = vitals_of(exam.gateway).requests().slow_handoff_groups();
  if (now.oldest_seconds < mean) now.groups_of_oldest.assign(last.begin(), last.end());
  exam.findings.push_back(
      {"slow_handoff", now.groups_of_oldest,
       fmt::format("Slow hand-off: KV from {} is still on its way {:.1f} s after its prefill has ended.",
                   fmt::join(now.groups_of_oldest, " to "), std::max(now.oldest_seconds, mean)),
       "See whether their transfer threads get a core, and their hosts reach each other. A smaller "
       "kv_dtype sends fewer bytes."});
}

void find_slow_storage(Examination& exam) {
  for (const Surveyed* manager : all_with(exam.survey, Vitals::kTiers)) find_slow_disk(exam, *manager);
}

void find_overflows(Examination& exam) {
  const std::int64_t overflows = RecentCounts(exam.gateway, overflow_window_seconds)(&Counts::overflows);
  if (overflows == 0) return;
  const std::string& group = vitals_of(exam.gateway).requests().overflowed_on();
  exam.findings.push_back(
      {"nan",
       {group},
       fmt::format("NaN: in the last {} s, the model computed a NaN or an infinity for {} requests, which "
                   "failed. The last was on {}.",
                   overflow_window_seconds, overflows, group),
       "If the log names only one group, drain it and check its hardware. Otherwise check the weights."});
}

}  // namespace baton::monitor
