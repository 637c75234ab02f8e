#include "actors/sim/what_if.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "actors/protocol/reservation.hpp"
#include "actors/sim/simulation.hpp"
#include "messages/page_key.hpp"

namespace baton::trace {
namespace {

using namespace actors;
using namespace std::chrono_literals;

// The same request this soon after one that failed is taken for its client's retry.
constexpr Duration retry_window = 5s;

Duration median(std::vector<Duration> times) {
  std::ranges::sort(times);
  return times.empty() ? 0s : times[times.size() / 2];
}

// The fit weighs relative errors, and so makes light of the steps that were held up. They count in the total.
// The share of the decoded tokens that were accepted drafts. A drafter that is right so often gives the same.
double draft_accuracy_in(const std::vector<msg::StepDone>& steps) {
  std::int64_t tokens = 0;
  std::int64_t accepted = 0;
  for (const msg::StepDone& step : steps) {
    tokens += step.decode_tokens();
    for (const msg::DraftCount& count : step.drafts()) {
      tokens -= count.drafted() - count.accepted();
      accepted += count.accepted();
    }
  }
  return accepted == 0 ? 0 : static_cast<double>(accepted) / static_cast<double>(tokens);
}

StepTerms step_cost_of(const std::vector<msg::StepDone>& steps) {
  constexpr double weight_of_all = 30;  // About that of all the kinds of step that a leader remembers.
  std::vector<StepSample> samples;
  for (const msg::StepDone& step : steps)
    samples.push_back({work_of(step), in_seconds(std::max<Duration>(Duration(step.duration()), 1us)),
                       weight_of_all / static_cast<double>(steps.size())});
  const StepTerms cost = fit_step_cost(samples);
  double measured = 0;
  double fitted = 0;
  for (const StepSample& sample : samples) {
    measured += sample.seconds;
    fitted += cost.seconds_for(sample.work);
  }
  const double scale = measured / fitted;
  return {scale * cost.steps, scale * cost.prompt_tokens, scale * cost.prompt_positions,
          scale * cost.decode_tokens, scale * cost.decode_positions};
}

// Two tries with the same identity ask for the same thing.
using Identity = std::tuple<std::uint64_t, std::string, int, int>;

Identity identity_of(const Try& each) {
  const msg::Submit& submit = each.submit;
  if (submit.body().fingerprint() != 0) return {submit.body().fingerprint(), {}, 0, 0};
  if (each.was_turned_away || submit.is_extra()) return {submit.request(), {}, 0, 0};
  return {0, submit.keys(), submit.prompt().count(), submit.max_new_tokens()};
}

// The first try of each client, and how they all behave.
struct Crowd {
  std::vector<const Try*> clients;
  sim::Habits habits{.obeys_retry_after = true};
};

Crowd crowd_of(const History& history) {
  struct Latest {
    const Try* attempt = nullptr;
    int retries = 0;
  };
  Crowd crowd;
  std::map<Identity, Latest> alike;
  std::vector<Duration> delays;
  std::vector<Duration> patiences;
  for (const Try& each : history.tries) {
    if (each.gave_up()) patiences.push_back(each.ended.value() - each.arrived);
    Latest& latest = alike[identity_of(each)];
    const Try* before = std::exchange(latest.attempt, &each);
    const bool has_failed = before != nullptr && before->ended && !before->is_complete();
    const Duration delay = has_failed ? each.arrived - before->ended.value() : -1s;
    latest.retries = delay >= 0s && delay < retry_window ? latest.retries + 1 : 0;
    if (latest.retries == 0) crowd.clients.push_back(&each);
    if (latest.retries > 0) delays.push_back(delay);
    crowd.habits.retries = std::max(crowd.habits.retries, latest.retries);
  }
  crowd.habits.retry_delay = median(delays);
  if (!patiences.empty()) crowd.habits.first_token_patience = median(patiences);
  return crowd;
}

sim::Habits habits_of(const Try& first, const Crowd& crowd) {
  sim::Habits habits = crowd.habits;
  if (first.tokens > 0 && !first.is_complete()) habits = {.leaves_after_tokens = first.tokens};
  if (first.submit.is_extra() && first.is_complete()) habits = {.retries = std::numeric_limits<int>::max()};
  habits.has_known_text = !first.was_turned_away;
  return habits;
}

int typical_answer_in(const History& history) {
  std::int64_t tokens = 0;
  for (const Try& each : history.tries) tokens += each.is_complete() ? each.tokens : 0;
  return static_cast<int>(std::max<std::int64_t>(
      tokens / std::max<std::int64_t>(std::ranges::count_if(history.tries, &Try::is_complete), 1), 1));
}

// One that was never given is taken to be typical, unless it could not have ended early.
int answer_tokens_of(const Try& original, int typical_answer) {
  if (original.is_complete()) return original.tokens;
  const int limit = original.submit.max_new_tokens();
  return original.tokens > 0 || original.submit.runs_to_limit() ? limit : std::min(limit, typical_answer);
}

// Pages with the same key get the same tokens, so prompts share what they shared.
http::Generation request_of(const Try& original, int answer_tokens, int page_tokens) {
  const msg::Submit& submit = original.submit;
  const msg::PageKeys keys = msg::keys_in(submit.keys());
  http::Generation request{.name = submit.name(),
                           .max_new_tokens = answer_tokens,
                           .priority = submit.priority(),
                           .is_extra = submit.is_extra()};
  if (submit.has_deadline_in())
    request.deadline = std::chrono::ceil<std::chrono::milliseconds>(Duration(submit.deadline_in()));
  for (int position = 0; position < submit.prompt().count(); ++position) {
    const std::size_t page = position / page_tokens;
    const std::uint64_t text =
        page < keys.size() ? std::hash<msg::PageKey>()(keys[page]) : sim::mix(submit.request());
    request.prompt.push_back(sim::Random(text + position).between(0, sim::ToyModel::vocabulary - 1));
  }
  return request;
}

// The recorded page keys already keep tenants' caches apart.
http::Tenant tenant_under(const config::Config& config, const std::string& name) {
  if (config.tenants.empty()) return {};
  const auto found = std::ranges::find(config.tenants, name, &config::Tenant::name);
  const config::Tenant& tenant = found == config.tenants.end() ? config.tenants.front() : *found;
  return {tenant.name, tenant.weight, tenant.tokens_per_minute.value_or(0),
          tenant.max_running_requests.value_or(0), tenant.max_priority};
}

// The simulator's pages are smaller, and it gets more of them. State is left out.
sim::Scenario scenario_of(const config::Config& config, const std::vector<msg::GroupShape>& groups,
                          const msg::TierShape& tiers) {
  sim::Scenario scenario{.config = config, .groups = groups, .tiers = tiers, .model = {1, 1}};
  const int scale = groups.front().page_tokens() / sim::ToyModel::page_tokens;
  for (msg::GroupShape& group : scenario.groups) {
    group.set_tp(1);
    group.set_pages(group.pages() * scale);
    group.set_page_tokens(sim::ToyModel::page_tokens);
    group.clear_state_pages();
  }
  scenario.config.recovery.recheck_share = 0;
  scenario.tiers.clear_state_pages();
  scenario.tiers.set_host_pages(tiers.host_pages() * scale);
  scenario.tiers.set_storage_pages(tiers.storage_pages() * scale);
  return scenario;
}

class Listener final : public sim::Observer {
 public:
  Listener(sim::World& world, History& history) : clock_(world.clock()), tries_(history) {
    world.observe(*this);
  }

 private:
  void on_message(const msg::Address&, const msg::Address& to, const Message& message) override {
    tries_.note(to, message, clock_.now());
  }
  void on_log(const msg::Address&, std::string_view) override {}

  sim::Clock& clock_;
  TryLog tries_;
};

// Each figure has its name in JSON, and its title.
std::vector<std::tuple<const char*, const char*, double>> figures_of(const History& history, Duration span) {
  double completed = 0;
  double tokens = 0;
  std::vector<Duration> first_tokens;
  for (const Try& each : history.tries) {
    if (each.first_token) first_tokens.push_back(*each.first_token - each.arrived);
    if (!each.is_complete()) continue;
    completed += 1;
    tokens += each.submit.prompt().count() + each.tokens;
    span = std::max(span, each.ended.value());
  }
  const auto is_refused = [](const Try& each) {
    return each.ended && (each.cause == msg::CAUSE_OVERLOADED || each.cause == msg::CAUSE_RATE_LIMITED);
  };
  return {{"completed", "Completed", completed},
          {"refused", "Refused", std::ranges::count_if(history.tries, is_refused)},
          {"gave_up", "Given up by their clients", std::ranges::count_if(history.tries, &Try::gave_up)},
          {"requests_per_second", "Goodput, requests/s", completed / in_seconds(span)},
          {"tokens_per_second", "Goodput, tokens/s", tokens / in_seconds(span)},
          {"median_ttft", "Median first token, s", in_seconds(median(first_tokens))}};
}

}  // namespace

History simulate(const History& recorded, int recorded_page_tokens, const config::Config& config,
                 const std::vector<msg::GroupShape>& groups, const msg::TierShape& tiers) {
  if (std::ranges::all_of(recorded.tries, &Try::was_turned_away) || recorded.steps.empty())
    throw std::runtime_error("the trace has no request that ran");
  sim::Scenario scenario = scenario_of(config, groups, tiers);
  scenario.step_cost = step_cost_of(recorded.steps);
  scenario.model.draft_accuracy = draft_accuracy_in(recorded.steps);
  scenario.model.draft_confidence = static_cast<float>(scenario.model.draft_accuracy);
  const RequestLimits limits = request_limits(scenario.groups);
  sim::Simulation simulation(std::move(scenario), 1, sim::Timing::even);
  simulation.run_until_whole();

  History predicted;
  Listener listener(simulation.world(), predicted);
  const Crowd crowd = crowd_of(recorded);
  const int typical_answer = typical_answer_in(recorded);
  // A prompt can have half a million tokens, so each exists only while its client is active.
  std::vector<sim::Client*> active;
  const Time start = simulation.world().clock().now();
  const auto run_until = [&](Time time) {
    simulation.run_for(time - simulation.world().clock().now());
    std::erase_if(active, [](sim::Client* client) { return client->forget_if_done(); });
  };
  for (const Try* first : crowd.clients) {
    const int prompt_tokens = first->submit.prompt().count();
    if (prompt_tokens > limits.prompt_tokens) continue;
    run_until(start + first->arrived);
    const int answer_tokens =
        std::min(answer_tokens_of(*first, typical_answer), limits.total_tokens - prompt_tokens);
    http::Generation request = request_of(*first, answer_tokens, recorded_page_tokens);
    request.tenant = tenant_under(simulation.scenario().config, first->submit.tenant().name());
    active.push_back(&simulation.add_client(std::move(request), habits_of(*first, crowd)));
    active.back()->ask();
  }
  while (!active.empty()) run_until(simulation.world().clock().now() + 1s);
  return predicted;
}

std::string compare_outcomes(const History& recorded, const History& predicted, bool as_json) {
  const Duration span = std::max<Duration>(recorded.tries.back().arrived, 1ms);
  const auto was = figures_of(recorded, span);
  const auto would = figures_of(predicted, span);
  std::string table = fmt::format("{:<28}{:>12}{:>12}\n", "", "recorded", "predicted");
  std::string json;
  for (std::size_t index = 0; index < was.size(); ++index) {
    const auto& [name, title, figure] = was[index];
    const double prediction = std::get<double>(would[index]);
    table += fmt::format("{:<28}{:>12.5g}{:>12.5g}\n", title, figure, prediction);
    json += fmt::format(R"({}"{}":{{"recorded":{},"predicted":{}}})", index == 0 ? "{" : ",", name, figure,
                        prediction);
  }
  return as_json ? json + "}\n" : table;
}

}  // namespace baton::trace
