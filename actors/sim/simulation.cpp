#include "actors/sim/simulation.hpp"

#include <algorithm>

#include "actors/front/admission/limits.hpp"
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
      epoch_checker_(world_),
      tenant_checker_(world_, scenario_),
      reload_checker_(world_),
      site_(world_, scenario_),
      why_(world_, site_),
      faults_(world_, site_, scenario_, blame_),
      operator_(world_, "operator") {}

Tally Simulation::tally() const {
  Tally tally = checker_.tally();
  tally.elections = epoch_checker_.elections();
  tally.two_coordinators = epoch_checker_.overlaps();
  tally.displacements = tenant_checker_.displacements();
  tally.retirements = reload_checker_.retirements();
  tally.floods = scenario_.is_flood ? 1 : 0;
  tally.credits = flow_checker_.credits();
  tally.explanations = why_.explanations();
  return tally;
}

Client& Simulation::add_client(http::Generation request, Habits habits) {
  return *clients_.emplace_back(
      std::make_shared<Client>(world_, site_, scenario_, std::move(request), std::move(habits)));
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
    if (audit.problems.empty() && have_all_joined()) undrain_all();
    if (audit.problems.empty() && have_all_joined() && !is_any_regrouping() && do_all_serve()) return audit;
    demand(world_.clock().now() < limit, "the cluster never became whole: {}",
           audit.problems.empty() ? "it does not serve" : audit.problems.front());
  }
}

void Simulation::heal_and_demand_progress() {
  run_for(faults_.heal() - world_.clock().now());
  if (scenario_.reloads > 0) demand_lineups_run();
  // With the limits off, a request waits for a drained group until an operator undrains it. A recheck
  // that was under way can drain one even now, so the operator comes back.
  if (!scenario_.config.admission.enabled) run_until_whole();
  for (const auto& client : clients_) {
    const Time operator_returns = world_.clock().now() + patience / 2;
    run_until("a request to end",
              [&] { return client->is_done() || world_.clock().now() > operator_returns; });
    if (!client->is_done() && !scenario_.config.admission.enabled) run_until_whole();
    run_until("a request to end", [&] { return client->is_done(); });
  }
  demand_nothing_held();
  checker_.demand_all_ended();
  demand_largest_request_served();
  demand_nothing_held();
}

void Simulation::shut_down() {
  site_.stop_restarting();
  blame_.trouble_all_nodes();
  const std::vector<Machine*> machines = site_.running();
  if (machine().node_process().is_alive()) machine().terminate();
  run_until("the first node to exit", [&] { return !machine().node_process().is_alive(); });
  for (Machine* worker : site_.workers()) worker->terminate();
  run_until("the other nodes to exit", [&] { return site_.workers().empty(); });
  for (const Machine* each : machines)
    demand(each->exit_error().value_or("").empty(), "a node exited with an error: {}",
           each->exit_error().value_or(""));
  for (const Process* process : world_.living()) demand(false, "{} outlived its node", process->id.name());
}

Audit Simulation::take_audit() {
  survey_.reset();
  Machine& asked = site_.coordinating() != nullptr ? *site_.coordinating() : machine();
  operator_.ask(asked, [this](const msg::Survey& survey) { survey_ = survey; });
  run_until("the console to answer", [&] { return survey_ || !asked.node_process().is_alive(); });
  return survey_ ? audit(*survey_) : Audit{.problems = {"the node has stopped"}};
}

bool Simulation::is_any_regrouping() const {
  return std::ranges::any_of(
      monitor::all_with(survey_.value(), msg::Vitals::kNode),
      [](const monitor::Surveyed* each) { return !monitor::vitals_of(*each).node().regrouping().empty(); });
}

// A mistake, or a fault while a new group starts, ends a reload early. So the operator reloads again.
void Simulation::demand_lineups_run() {
  run_until_whole();  // A reload that failed must not need another one to mend it.
  for (int left = 3; !std::ranges::all_of(site_.running(), &Machine::runs_its_lineup); --left) {
    demand(left > 0, "reloads did not bring the groups of the config");
    for (Machine* machine : site_.running()) machine->reload();
    run_until_whole();
  }
}

bool Simulation::do_all_serve() {
  const std::vector<Front*> fronts = site_.fronts();
  const auto coordinators =
      std::ranges::count_if(site_.running(), [](Machine* each) { return each->coordinator() != nullptr; });
  const msg::Settings& settings = monitor::node_vitals(survey_.value()).settings();
  return coordinators == 1 && all_drained(settings).empty() &&
         std::ranges::all_of(fronts, [](const Front* front) { return front->edge.health().serving; });
}

// An order to undrain may have been lost with a coordinator's node, and a recheck may have drained a group.
void Simulation::undrain_all() {
  if (!all_drained(monitor::node_vitals(survey_.value()).settings()).empty())
    faults_.of_hosts().set_drained({});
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
    for (const auto& [rank, device] : site_.hardware().devices) {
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
  site_.hardware().shortest_copy = site_.hardware().longest_copy = {};
  Client& probe =
      add_client(plain_request("the probe", limits.prompt_tokens, max_new_tokens, world_.random()));
  probe.ask();
  run_until("the probe's answer", [&] { return probe.is_done(); });
  demand(probe.ending() && probe.ending()->outcome == http::Outcome::length,
         "an idle cluster did not serve a prompt of {} tokens: {}", limits.prompt_tokens,
         probe.ending() ? probe.ending()->reason : "the front died");
}

}  // namespace baton::sim
