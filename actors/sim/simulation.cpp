#include "actors/sim/simulation.hpp"

#include <algorithm>

#include "actors/observe/monitor/view.hpp"
#include "actors/protocol/reservation.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

// Longer than any run needs, with every back-off and retry.
constexpr Duration patience = 20min;
// After the last request's end. A slow or stuck step holds its pages until it is over or killed.
constexpr Duration time_to_clean_up = 1min;

}  // namespace

Simulation::Simulation(Scenario scenario, std::uint64_t seed, Timing timing)
    : scenario_(std::move(scenario)),
      world_(seed, timing),
      checker_(world_, scenario_, blame_),
      flow_checker_(world_, scenario_),
      site_(world_, scenario_),
      machine_(site_.front_machine()),
      why_(world_, machine_),
      faults_(world_, site_, scenario_, blame_) {
  const Ref<Accepts<msg::Survey>> desk(machine_.node_process().id, "operator");
  operator_ = world_.outbox(desk.address);
  world_.attach(desk, *this);
}

Tally Simulation::tally() const {
  Tally tally = checker_.tally();
  tally.credits = flow_checker_.credits();
  tally.explanations = why_.explanations();
  return tally;
}

Client& Simulation::add_client(http::Generation request, Habits habits) {
  return *clients_.emplace_back(std::make_shared<Client>(world_, machine_, std::move(request), habits));
}

void Simulation::run_for(Duration duration) {
  bool is_over = false;
  world_.clock().after(duration, [&] { is_over = true; });
  while (!is_over) world_.clock().run_next();
}

void Simulation::run_until(std::string_view what, const std::function<bool()>& is_done) {
  const Time limit = world_.clock().now() + patience;
  while (!is_done()) {
    demand(world_.clock().run_next() && world_.clock().now() < limit, "gave up waiting for {}", what);
  }
}

Audit Simulation::run_until_whole() {
  const Time limit = world_.clock().now() + patience;
  for (Duration pause = 100ms;; pause = std::min<Duration>(2 * pause, 5s)) {
    run_for(pause);
    Audit audit = take_audit();
    const bool serves = machine_.front() != nullptr && machine_.front()->edge.health().serving;
    if (serves && audit.problems.empty() && have_all_joined()) return audit;
    demand(world_.clock().now() < limit, "the cluster never became whole: {}",
           audit.problems.empty() ? "it does not serve" : audit.problems.front());
  }
}

void Simulation::heal_and_demand_progress() {
  run_for(faults_.heal() - world_.clock().now());
  for (const auto& client : clients_) run_until("a request to end", [&] { return client->is_done(); });
  demand_nothing_held();
  checker_.demand_all_ended();
  demand_largest_request_served();
  demand_nothing_held();
}

void Simulation::shut_down() {
  machine_.terminate();
  run_until("the node to exit", [&] { return machine_.exit_error().has_value(); });
  demand(machine_.exit_error()->empty(), "the node exited with an error: {}", *machine_.exit_error());
  site_.stop_restarting();
  for (Machine* worker : site_.workers()) worker->terminate();
  run_until("the workers to exit", [&] { return site_.workers().empty(); });
  demand(world_.living().size() == 1, "{} outlived the node", world_.living().back()->id.name());
}

Audit Simulation::take_audit() {
  survey_.reset();
  operator_->send(console(operator_->process()), msg::TakeSurvey());
  run_until("the console to answer", [&] { return survey_.has_value(); });
  return audit(*survey_);
}

bool Simulation::have_all_joined() const {
  return std::ranges::all_of(monitor::workers_in(*survey_), [](const msg::RosterVitals::Worker& worker) {
    return worker.standing() == msg::RosterVitals::JOINED;
  });
}

void Simulation::demand_nothing_held() {
  const Time limit = world_.clock().now() + time_to_clean_up;
  for (;;) {
    const bool is_last_chance = world_.clock().now() > limit;
    const Audit audit = run_until_whole();
    int buffers = audit.staging_buffers + audit.cache_copies;
    for (const auto& [rank, device] : machine_.hardware().devices) {
      buffers += rank->is_alive() ? device->link().buffers_in_use() : 0;
    }
    if (audit.live_requests == 0 && audit.leased_pages == 0 && buffers == 0) return;
    demand(!is_last_chance,
           "an idle cluster holds {} requests, {} pages and {} staging buffers or cache copies",
           audit.live_requests, audit.leased_pages, buffers);
  }
}

void Simulation::demand_largest_request_served() {
  const RequestLimits limits = request_limits(scenario_.groups);
  const int max_new_tokens = std::min(limits.total_tokens - limits.prompt_tokens, 3);
  // The probe evicts whole pools, and slow copies of those alone can take longer than the shortest max_wait.
  machine_.hardware().shortest_copy = machine_.hardware().longest_copy = {};
  Client& probe =
      add_client(plain_request("the probe", limits.prompt_tokens, max_new_tokens, world_.random()));
  probe.ask();
  run_until("the probe's answer", [&] { return probe.is_done(); });
  demand(probe.ending() && probe.ending()->outcome == http::Outcome::length,
         "an idle cluster did not serve a prompt of {} tokens: {}", limits.prompt_tokens,
         probe.ending() ? probe.ending()->reason : "the front died");
}

}  // namespace baton::sim
