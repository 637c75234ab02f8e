#include "actors/cli/serve/systemd.hpp"

#include <systemd/sd-daemon.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <thread>

#include "actors/observe/monitor/audit.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::cli {
namespace {

constexpr auto readiness_interval = std::chrono::milliseconds(100);

// Waits for as long as the node's actors take.
msg::Survey take_survey(monitor::Surveyor& surveyor) {
  const auto answer = std::make_shared<std::promise<msg::Survey>>();
  auto survey = answer->get_future();
  return surveyor.ask([answer](const msg::Survey& taken) { answer->set_value(taken); }) ? survey.get()
                                                                                        : msg::Survey();
}

// A node that does not coordinate is serving once it has joined, and the coordinator has all its groups.
bool is_serving(const msg::Survey& survey) {
  if (monitor::is_of_a_worker(survey)) return actors::audit(survey).problems.empty();
  const monitor::Surveyed& gateway = monitor::one_with(survey, msg::Vitals::kRequests);
  if (monitor::node_vitals(survey).has_gateway() &&
      (!gateway.has_summary() || !gateway.summary().problems().empty()))
    return false;
  return monitor::vitals_of(monitor::one_with(survey, msg::Vitals::kQueue)).queue().serving();
}

void signal_readiness(monitor::Surveyor& surveyor) {
  while (!is_serving(take_survey(surveyor))) std::this_thread::sleep_for(readiness_interval);
  sd_notify(0, "READY=1");
}

void feed_watchdog(monitor::Surveyor& surveyor) {
  std::uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return;
  while (true) {
    if (monitor::one_with(take_survey(surveyor), msg::Vitals::kNode).has_summary()) {
      sd_notify(0, "WATCHDOG=1");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds / 4));
  }
}

}  // namespace

void report_to_systemd(monitor::Surveyor& surveyor) {
  if (std::getenv("NOTIFY_SOCKET") == nullptr) return;
  std::thread([&surveyor] {
    signal_readiness(surveyor);
    feed_watchdog(surveyor);
  }).detach();
}

}  // namespace baton::cli
