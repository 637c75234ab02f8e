// The console's `reload`. Each node reads its own copy of the files, and answers through its vitals.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "actors/cli/console/commands.hpp"
#include "actors/node/membership/standing.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::actors {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto longest_silence = std::chrono::seconds(30);
// After this long, a person at the console is told what the reload waits for.
constexpr auto quiet_wait = std::chrono::seconds(2);

struct AskedNode {
  msg::Process process;
  msg::NodeVitals before;
  Clock::time_point heard_at = Clock::now();
  std::optional<msg::ReloadOutcome> outcome;
};

msg::ReloadOutcome failure(const std::string& error) {
  msg::ReloadOutcome outcome;
  outcome.set_error(error);
  return outcome;
}

// A node that is frozen or has been lost gets no order. One that has not joined yet reads the files as it
// starts.
std::vector<AskedNode> nodes_to_ask(const msg::Survey& survey, const Words& arguments) {
  std::vector<AskedNode> nodes;
  for (const monitor::Surveyed* node : monitor::all_with(survey, msg::Vitals::kNode))
    nodes.push_back({node->child().address().process(), monitor::vitals_of(*node).node()});
  const auto name_of = [](const AskedNode& node) { return node.before.name(); };
  for (const Standing& worker : monitor::workers_in(survey)) {
    const bool should_answer = is_in_session(worker) || worker.standing() == msg::RosterVitals::LOST;
    if (!should_answer || std::ranges::count(nodes, worker.name(), name_of) > 0) continue;
    nodes.push_back({.outcome = failure("it does not answer; reload it once it does")});
    nodes.back().before.set_name(worker.name());
  }
  if (arguments.empty()) return nodes;
  std::erase_if(nodes, [&](const AskedNode& node) { return name_of(node) != arguments[0]; });
  if (nodes.empty())
    throw std::runtime_error(fmt::format("no node {:?} runs; `nodes` lists them", arguments[0]));
  return nodes;
}

// Returns what the node is still doing.
std::string note_answer(const msg::Survey& survey, AskedNode& node) {
  for (const monitor::Surveyed* each : monitor::all_with(survey, msg::Vitals::kNode)) {
    const msg::NodeVitals& now = monitor::vitals_of(*each).node();
    if (each->child().address().process() != node.process || now.reloads() == node.before.reloads()) continue;
    node.heard_at = Clock::now();
    if (now.regrouping().empty() ||
        (!now.last_reload().error().empty() && now.last_reload().applied().empty()))
      node.outcome = now.last_reload();
    return now.regrouping();
  }
  if (Clock::now() - node.heard_at > longest_silence)
    node.outcome = failure("it does not answer: its disk may hang, or it runs a version that cannot reload");
  return {};
}

void await_outcomes(ConsoleSession& session, std::vector<AskedNode>& nodes) {
  const Clock::time_point start = Clock::now();
  std::set<std::string> told;
  while (std::ranges::any_of(nodes, [](const AskedNode& node) { return !node.outcome; })) {
    std::this_thread::sleep_for(
        std::min<Clock::duration>((Clock::now() - start) / 4, std::chrono::seconds(1)));
    const msg::Survey survey = session.client.survey();
    for (AskedNode& node : nodes) {
      const std::string doing = node.outcome ? "" : note_answer(survey, node);
      if (!doing.empty() && Clock::now() - start > quiet_wait && told.insert(doing).second)
        fmt::print(stderr, "baton: {}; the reload goes on if you leave\n", doing);
    }
  }
}

void print_outcome(const std::string& prefix, const msg::ReloadOutcome& outcome) {
  for (const std::string& change : outcome.applied()) fmt::print("{}applied: {}\n", prefix, change);
  for (const std::string& change : outcome.needs_restart())
    fmt::print("{}needs a restart: {}\n", prefix, change);
  if (outcome.applied().empty() && outcome.needs_restart().empty() && outcome.error().empty())
    fmt::print("{}nothing has changed\n", prefix);
}

}  // namespace

void reload(ConsoleSession& session, const Words& arguments) {
  Outbox& outbox = session.client.outbox();
  std::vector<AskedNode> nodes = nodes_to_ask(session.client.survey(), arguments);
  for (const AskedNode& asked : nodes) {
    msg::Reload order;
    *order.mutable_node() = asked.process;
    if (!asked.outcome) outbox.send(node(outbox.process()), std::move(order));
  }
  await_outcomes(session, nodes);

  nlohmann::ordered_json rows = nlohmann::ordered_json::array();
  std::vector<std::string> errors;
  for (const AskedNode& asked : nodes) {
    const msg::ReloadOutcome& outcome = asked.outcome.value();
    const std::string& name = asked.before.name();
    const std::string prefix = name.empty() ? "" : fmt::format("node {}: ", name);
    rows.push_back({{"node", name},
                    {"applied", outcome.applied()},
                    {"needs_restart", outcome.needs_restart()},
                    {"error", outcome.error()}});
    if (!session.as_json) print_outcome(prefix, outcome);
    if (outcome.error().empty()) continue;
    errors.push_back(prefix + (outcome.applied().empty() ? "the reload failed: " : "") + outcome.error());
  }
  if (session.as_json) fmt::print("{}\n", rows.dump(2));
  std::fflush(stdout);
  if (!errors.empty()) throw std::runtime_error(fmt::to_string(fmt::join(errors, "\n")));
}

}  // namespace baton::actors
