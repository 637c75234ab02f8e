// The findings that say what happened to requests. The last two are for whatever no other finding explains,
// so that `why` never says that nothing is wrong while requests fail or wait.
#include <fmt/format.h>

#include <limits>

#include "actors/observe/monitor/examination.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::monitor {
namespace {

// A paused request waits for nothing but its own client.
std::int64_t last_progress_of(const msg::RequestVitals::Request& request) {
  if (request.stage() == msg::STAGE_PAUSED) return std::numeric_limits<std::int64_t>::max();
  return std::max(request.since(), request.last_token_at());
}

}  // namespace

void find_impatience(Examination& exam) {
  const std::int64_t gave_up = exam.lately(&Counts::gave_up);
  const std::int64_t served = exam.lately(&Counts::first_tokens);
  if (gave_up < 3 || 4 * gave_up < served) return;
  exam.findings.push_back(
      {"clients_give_up",
       {},
       fmt::format(
           "Clients give up: in the last {} s, {} left with nothing, while {} requests got a first token.",
           window_seconds, gave_up, served),
       "Set max_wait below their timeout, so that they are refused at once, or raise that timeout."});
}

void find_slow_clients(Examination& exam) {
  std::vector<std::string> evidence;
  if (const Backlog paused = backlog_in(exam.gateway, msg::STAGE_PAUSED); paused.requests > 0)
    evidence.push_back(
        fmt::format("{} answers are paused until their clients have read more", paused.requests));
  if (const std::int64_t dropped = exam.lately(&Counts::slow_readers); dropped > 0)
    evidence.push_back(fmt::format("in the last {} s, {} answers were dropped after too many pauses",
                                   window_seconds, dropped));
  if (const Backlog reading = backlog_in(exam.gateway, msg::GATEWAY_READING);
      reading.oldest_seconds >= stalled_seconds)
    evidence.push_back(fmt::format("{} requests are still arriving, the oldest for {:.1f} s",
                                   reading.requests, reading.oldest_seconds));
  if (evidence.empty()) return;
  exam.findings.push_back(
      {"slow_clients",
       {},
       fmt::format("Slow clients: {}.", fmt::join(evidence, "; ")),
       "Other clients are not held up. Check these clients, and any proxy in front of baton."});
}

void find_unserved(Examination& exam) {
  const std::int64_t unserved = exam.lately(&Counts::unserved);
  if (unserved == 0) return;
  exam.findings.push_back(
      {"failed_requests",
       {},
       fmt::format("Failed requests: in the last {} s, {} failed or got a 503, the last with {:?}.",
                   window_seconds, unserved, exam.requests.unserved_reason()),
       "The cluster is whole now. The log has what happened then."});
}

void find_long_wait(Examination& exam) {
  const auto& live = exam.requests.live();
  const auto slowest = std::ranges::min_element(live, {}, last_progress_of);
  const double seconds = slowest == live.end() ? 0 : seconds_since(exam.gateway, last_progress_of(*slowest));
  if (seconds >= stalled_seconds) {
    const std::string place =
        slowest->groups().empty() ? "" : fmt::format(" on {}", fmt::join(slowest->groups(), " and "));
    exam.findings.push_back(
        {"long_wait",
         {slowest->groups().begin(), slowest->groups().end()},
         fmt::format("Long wait: {} has been {}{} for {:.1f} s with no token. Its prompt has {} tokens.",
                     slowest->name(), actors::stage_name(slowest->stage()), place, seconds,
                     slowest->prompt_tokens()),
         fmt::format("A long prompt takes that long. Otherwise, `request {}` shows where its time went.",
                     slowest->name())});
  } else if (const std::int64_t gave_up = exam.lately(&Counts::gave_up_late); gave_up > 0) {
    exam.findings.push_back({"long_wait",
                             {},
                             fmt::format("Long wait: in the last {} s, {} clients waited over a second and "
                                         "left with nothing. The last request was {}.",
                                         window_seconds, gave_up, exam.requests.gave_up_in()),
                             "The log names these requests, and `request ID` shows where their time went."});
  }
}

}  // namespace baton::monitor
