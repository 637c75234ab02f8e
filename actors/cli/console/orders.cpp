#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "actors/cli/console/commands.hpp"
#include "actors/front/admission/limits.hpp"
#include "actors/front/gateway/http/json_text.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::actors {
namespace {

using monitor::node_vitals;
using monitor::Surveyed;

void say(const ConsoleSession& session, const std::string& text) {
  session.as_json ? fmt::print("{{\"done\":{}}}\n", http::json_string(text)) : fmt::print("{}\n", text);
}

// Taking a survey makes sure that the order has arrived before this process ends.
template <AcceptedBy<NodeInbox> Order>
void give(ConsoleSession& session, Order order, const std::string& done) {
  session.client.outbox().send(node(session.client.outbox().process()), std::move(order));
  session.client.survey();
  say(session, done);
}

msg::Survey survey_of_all(ConsoleSession& session) {
  if (session.config.is_worker())
    throw std::runtime_error("this is a worker node; give that order on a node that runs the front");
  msg::Survey survey = session.client.survey();
  if (monitor::is_of_a_worker(survey))
    throw std::runtime_error("this node has no coordinator now; ask `why`");
  return survey;
}

// The settings may have to travel to the node that coordinates, and the next order starts from what that has.
void change_settings(ConsoleSession& session, msg::Settings settings) {
  const std::uint64_t version = settings.version();
  settings.clear_version();
  session.client.outbox().send(node(session.client.outbox().process()), settings);
  for (int tries = 0; tries < 20; ++tries) {
    const msg::Settings now = node_vitals(survey_of_all(session)).settings();
    if (now.version() > version && describe(now) == describe(settings)) return say(session, describe(now));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  throw std::runtime_error(
      "the change did not take effect, perhaps since another came at the same time; try again");
}

// `actors` gives the first node's processes no node's name. On another node that has such a process too, a
// bare name could mean either, so the first node's is written out.
std::string listed_path(const config::Config& config, const msg::Survey& survey, const std::string& path) {
  if (config.nodes.empty() || path == coordinator_name) return path;
  const std::string of_first = "@" + config.nodes.front().name;
  if (path.ends_with(of_first)) return path.substr(0, path.size() - of_first.size());
  std::string own = path + "@" + config.node.name;
  if (std::ranges::count(survey.actors(), own, monitor::path_of) == 0) return path;
  if (std::ranges::count(survey.actors(), path, monitor::path_of) == 0) return own;
  throw std::runtime_error(fmt::format("say which node's you mean, as in {} or {}{}", own, path, of_first));
}

// The process of an actor, or the first of a group.
msg::Process process_at(const ConsoleSession& session, const msg::Survey& survey, const std::string& name) {
  const std::string path = listed_path(session.config, survey, name);
  for (const Surveyed& actor : survey.actors()) {
    const msg::Process& process = actor.child().address().process();
    const bool is_meant = name == coordinator_name ? process.name() == coordinator_name
                                                   : monitor::path_of(actor) == path ||
                                                         unique_path(supervisor_of(process).address) == path;
    if (process.name() != node_name && is_meant) return process;
  }
  throw std::runtime_error(fmt::format(
      "{:?} is no group, rank, front, coordinator or hicache that runs; `actors` lists them", name));
}

// The row of the supervisor that runs this process.
const Surveyed& supervisor_in(const msg::Survey& survey, const msg::Process& process) {
  const std::string path = unique_path(supervisor_of(process).address);
  const auto found = std::ranges::find(survey.actors(), path, monitor::path_of);
  return found == survey.actors().end() ? Surveyed::default_instance() : *found;
}

bool has_node(const msg::Survey& survey, const std::string& name) {
  return (!name.empty() && node_vitals(survey).name() == name) ||
         std::ranges::count(monitor::workers_in(survey), name, &msg::RosterVitals::Worker::name) > 0;
}

bool has_group(const config::Config& config, const std::string& name) {
  return std::ranges::count(config.groups, name, &config::Group::name) +
             std::ranges::count(config.other_groups, name, &config::Group::name) >
         0;
}

void cancel(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = survey_of_all(session);
  const std::vector<const Surveyed*> gateways = monitor::all_with(survey, msg::Vitals::kRequests);
  if (gateways.empty())
    throw std::runtime_error("the front does not answer; `restart front` ends all its requests");
  for (const Surveyed* gateway : gateways) {
    for (const auto& request : monitor::vitals_of(*gateway).requests().live()) {
      if (arguments[0].empty() || (request.name() != arguments[0] && request.client_id() != arguments[0]))
        continue;
      msg::CancelRequest order;
      *order.mutable_front() = gateway->child().address().process();
      order.set_request(request.number());
      return give(session, std::move(order), "cancelled " + request.name());
    }
  }
  throw std::runtime_error(fmt::format("no request {:?} is live", arguments[0]));
}

void restart(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = session.client.survey();
  const msg::Process process = process_at(session, survey, arguments[0]);
  const std::string& state = supervisor_in(survey, process).summary().state();
  if (state != "running") throw std::runtime_error(fmt::format("{} is {} already", group_of(process), state));
  report_failure(session.client.outbox(), process, "an operator asked for it");
  session.client.survey();
  say(session, fmt::format("{} restarts", unique_path(supervisor_of(process).address)));
}

bool is_back(const msg::Survey& survey, const msg::Process& old_leader) {
  return std::ranges::any_of(monitor::all_with(survey, msg::Vitals::kGroup), [&](const Surveyed* leader) {
    const msg::Process& process = leader->child().address().process();
    return process.name() == old_leader.name() && process != old_leader &&
           leader->summary().problems().empty();
  });
}

// The order is repeated, since a coordinator that dies forgets it.
void renew(ConsoleSession& session, const msg::Process& leader) {
  Outbox& outbox = session.client.outbox();
  for (msg::Survey survey = session.client.survey(); !is_back(survey, leader);
       survey = session.client.survey()) {
    const Surveyed& supervisor = supervisor_in(survey, leader);
    if (!supervisor.has_child() || supervisor.summary().state() == "backing off")
      throw std::runtime_error(
          fmt::format("{} does not come back, so the rest were left; ask `why`", group_of(leader)));
    outbox.send(node(outbox.process()), msg::about_group<msg::GroupLeaving>(leader));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void roll(ConsoleSession& session, const Words&) {
  const msg::Survey survey = survey_of_all(session);
  std::vector<std::string_view> names;
  for (const Surveyed* leader : monitor::all_with(survey, msg::Vitals::kGroup)) {
    renew(session, leader->child().address().process());
    names.push_back(group_of(leader->child().address().process()));
  }
  say(session,
      fmt::format("restarted {}", names.empty() ? "nothing" : fmt::to_string(fmt::join(names, ", "))));
}

template <bool drains>
void set_drained(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = survey_of_all(session);
  const std::string& name = arguments[0];
  msg::Settings settings = node_vitals(survey).settings();
  const bool is_node = has_node(survey, name);
  auto& drained = is_node ? *settings.mutable_drained_nodes() : *settings.mutable_drained_groups();
  const auto known = std::ranges::find(drained, name);
  if (known != drained.end()) {
    drained.erase(known);
  } else if (!is_node && !has_group(session.config, name) &&
             process_at(session, survey, name).name() != rank_name(name, 0)) {
    throw std::runtime_error(name + " is not a group or a node");
  }
  if (drains) drained.Add(std::string(name));
  const auto blamed = std::ranges::find(settings.blamed(), name, &msg::Settings::Blamed::group);
  if (!drains && blamed != settings.blamed().end()) settings.mutable_blamed()->erase(blamed);
  change_settings(session, settings);
}

void set_limit(ConsoleSession& session, const Words& arguments) {
  msg::Settings settings = node_vitals(survey_of_all(session)).settings();
  if (arguments.empty()) return say(session, describe(settings));
  if (arguments.size() == 1) throw std::runtime_error("usage: set [KEY VALUE]");
  config::Admission admission = to_config(settings.limits());
  config::set_admission_key(admission, arguments[0], arguments[1]);
  *settings.mutable_limits() = to_message(admission);
  change_settings(session, settings);
}

void reset_epoch(ConsoleSession& session, const Words&) {
  if (!session.config.has_election())
    throw std::runtime_error("the config has no cluster.etcd, so there is no epoch");
  session.client.outbox().send(uplink(session.client.outbox().process()), msg::ResetEpoch());
  session.client.survey();
  say(session, "a new era has begun, which the other nodes take from this one");
}

template <int signal>
void inject(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = session.client.survey();
  if (!node_vitals(survey).allows_faults())
    throw std::runtime_error("faults need allow_faults = true under [cluster]");
  auto order = msg::about<msg::SignalProcess>(process_at(session, survey, arguments[0]));
  order.set_signal(signal);
  session.client.outbox().send(node(session.client.outbox().process()), order);
  session.client.survey();
  say(session, fmt::format("sent SIG{} to {}", sigabbrev_np(signal), unique_name(order.process())));
}

constexpr ConsoleCommand all_orders[] = {
    {"cancel", "ID", "end a request with an error", cancel},
    {"drain", "NAME", "give a group or node no more requests; a node's streams move", set_drained<true>},
    {"undrain", "NAME", "give it requests again, and clear a group's blame", set_drained<false>},
    {"restart", "PATH", "restart a group, a front, the coordinator or hicache", restart},
    {"roll", "", "restart every group in turn, with no failed request", roll},
    {"reload", "[NODE]", "have every node, or one, read its config and key files again", reload},
    {"set", "[KEY] [VALUE]", "show the admission limits, or change one while the cluster runs", set_limit},
    {"reset-epoch", "", "accept etcd's elections again, after etcd was rebuilt", reset_epoch},
    {"kill", "PATH", "a fault: kill a process", inject<SIGKILL>},
    {"freeze", "PATH", "a fault: stop a process", inject<SIGSTOP>},
    {"thaw", "PATH", "let it go on", inject<SIGCONT>},
};

}  // namespace

std::span<const ConsoleCommand> orders() {
  return all_orders;
}

}  // namespace baton::actors
