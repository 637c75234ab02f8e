#include <fmt/format.h>

#include <csignal>

#include "actors/admission/limits.hpp"
#include "actors/console/commands.hpp"
#include "actors/gateway/http/json_text.hpp"
#include "actors/monitor/view.hpp"

namespace baton::actors {
namespace {

using monitor::Surveyed;

void say(const ConsoleSession& session, const std::string& text) {
  session.as_json ? fmt::print("{{\"done\":{}}}\n", http::json_string(text)) : fmt::print("{}\n", text);
}

// The survey makes sure that the order is there before this process may end.
template <AcceptedBy<NodeInbox> Order>
void give(ConsoleSession& session, Order order, const std::string& done) {
  session.client.outbox().send(node(session.client.outbox().process()), std::move(order));
  session.client.survey();
  say(session, done);
}

const msg::NodeVitals& node_vitals(const msg::Survey& survey) {
  return monitor::vitals_of(monitor::one_with(survey, msg::Vitals::kNode)).node();
}

// The process of an actor, or the first of a group.
msg::Process process_at(const msg::Survey& survey, const std::string& path) {
  for (const Surveyed& actor : survey.actors()) {
    const msg::Process& process = actor.child().address().process();
    if (process.name() != node_name && (monitor::path_of(actor) == path || group_of(process) == path))
      return process;
  }
  throw std::runtime_error(
      fmt::format("{:?} is no group, rank, front or hicache; `actors` lists them", path));
}

void cancel(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = session.client.survey();
  const Surveyed& gateway = monitor::one_with(survey, msg::Vitals::kRequests);
  if (!gateway.has_summary())
    throw std::runtime_error("the front does not answer; `restart front` ends all its requests");
  for (const auto& request : monitor::vitals_of(gateway).requests().live()) {
    if (arguments[0].empty() || (request.name() != arguments[0] && request.client_id() != arguments[0]))
      continue;
    msg::CancelRequest order;
    *order.mutable_front() = gateway.child().address().process();
    order.set_request(request.number());
    return give(session, std::move(order), "cancelled " + request.name());
  }
  throw std::runtime_error(fmt::format("no request {:?} is live", arguments[0]));
}

void restart(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = session.client.survey();
  const msg::Process process = process_at(survey, arguments[0]);
  const std::string& state =
      std::ranges::find(survey.actors(), group_of(process), monitor::path_of)->summary().state();
  if (state != "running") throw std::runtime_error(fmt::format("{} is {} already", group_of(process), state));
  report_failure(session.client.outbox(), process, "an operator asked for it");
  session.client.survey();
  say(session, fmt::format("{} restarts", group_of(process)));
}

template <bool drains>
void set_drained(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = session.client.survey();
  const std::string& group = arguments[0];
  if (process_at(survey, group).name() != rank_name(group, 0))
    throw std::runtime_error(group + " is not a group");
  msg::Settings settings = node_vitals(survey).settings();
  auto& drained = *settings.mutable_drained_groups();
  drained.erase(std::remove(drained.begin(), drained.end(), group), drained.end());
  if (drains) settings.add_drained_groups(group);
  give(session, settings, describe(settings));
}

void set_limit(ConsoleSession& session, const Words& arguments) {
  msg::Settings settings = node_vitals(session.client.survey()).settings();
  if (arguments.empty()) return say(session, describe(settings));
  if (arguments.size() == 1) throw std::runtime_error("usage: set [KEY VALUE]");
  config::Admission admission = to_config(settings.limits());
  config::set_admission_key(admission, arguments[0], arguments[1]);
  *settings.mutable_limits() = to_message(admission);
  give(session, settings, describe(settings));
}

template <int signal>
void inject(ConsoleSession& session, const Words& arguments) {
  const msg::Survey survey = session.client.survey();
  if (!node_vitals(survey).allows_faults())
    throw std::runtime_error("faults need allow_faults = true under [cluster]");
  auto order = msg::about<msg::SignalProcess>(process_at(survey, arguments[0]));
  order.set_signal(signal);
  give(session, order, fmt::format("sent SIG{} to {}", sigabbrev_np(signal), order.process().name()));
}

constexpr ConsoleCommand all_orders[] = {
    {"cancel", "ID", "end a request with an error", cancel},
    {"drain", "GROUP", "let a group finish its requests, and give it no more", set_drained<true>},
    {"undrain", "GROUP", "give it requests again", set_drained<false>},
    {"restart", "PATH", "restart a group, the front or hicache", restart},
    {"set", "[KEY] [VALUE]", "show the admission limits, or change one until `baton up` ends", set_limit},
    {"kill", "PATH", "a fault: kill a process", inject<SIGKILL>},
    {"freeze", "PATH", "a fault: stop a process", inject<SIGSTOP>},
    {"thaw", "PATH", "let it go on", inject<SIGCONT>},
};

}  // namespace

std::span<const ConsoleCommand> orders() {
  return all_orders;
}

}  // namespace baton::actors
