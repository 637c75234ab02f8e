#include <fmt/format.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <charconv>
#include <deque>
#include <thread>

#include "actors/cli/console/collect.hpp"
#include "actors/cli/console/commands.hpp"
#include "actors/front/gateway/http/json_text.hpp"
#include "actors/observe/monitor/audit.hpp"
#include "actors/observe/monitor/report.hpp"
#include "actors/observe/trace/timeline.hpp"

namespace baton::actors {
namespace {

using http::json_string;

void show_actors(ConsoleSession& session, const Words&) {
  fmt::print("{}", monitor::report_actors(session.client.survey(), session.as_json));
}

void show_nodes(ConsoleSession& session, const Words&) {
  fmt::print("{}", monitor::report_nodes(session.client.survey(), session.as_json));
}

// Includes the segments of those workers that can be reached.
std::vector<trace::Segment> all_segments(ConsoleSession& session) {
  if (session.has_workers) {
    for (const std::string& problem : collect_traces(session.client, session.traces))
      fmt::print(stderr, "baton: a trace may be missing: {}\n", problem);
  }
  return trace::list_segments(session.traces);
}

void collect(ConsoleSession& session, const Words&) {
  const std::size_t segments = all_segments(session).size();
  session.as_json
      ? fmt::print("{{\"segments\":{},\"folder\":{}}}\n", segments, json_string(session.traces.string()))
      : fmt::print("{} segments are in {}\n", segments, session.traces.string());
}

void show_why(ConsoleSession& session, const Words&) {
  fmt::print("{}", monitor::report_why(session.client.survey(), session.as_json));
}

void show_top(ConsoleSession& session, const Words&) {
  const bool is_live = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 && !session.as_json;
  if (!is_live) return fmt::print("{}", monitor::report_status(session.client.survey(), session.as_json));
  pollfd keyboard{.fd = STDIN_FILENO, .events = POLLIN};
  do {
    constexpr std::string_view clear_screen = "\x1b[H\x1b[2J";
    fmt::print("{}{}\nPress Enter to leave.\n", clear_screen,
               monitor::report_status(session.client.survey(), false));
  } while (poll(&keyboard, 1, 1000) == 0);
  tcflush(STDIN_FILENO, TCIFLUSH);
}

void show_state(ConsoleSession& session, const Words& arguments) {
  fmt::print("{}", monitor::report_state(session.client.survey(arguments[0]), arguments[0]));
}

void show_timeline(ConsoleSession& session, const Words& arguments) {
  const trace::Timeline timeline = trace::find_timeline(all_segments(session), arguments[0]);
  fmt::print("{}", session.as_json ? to_json(timeline) : to_text(timeline));
}

std::size_t count_in(const Words& arguments) {
  if (arguments.size() < 2) return 20;
  std::size_t count = 0;
  const char* end = arguments[1].data() + arguments[1].size();
  if (std::from_chars(arguments[1].data(), end, count).ptr == end && count > 0) return count;
  throw std::runtime_error(fmt::format("{:?} is not a count", arguments[1]));
}

std::deque<trace::Turn> last_turns(const std::vector<trace::Segment>& segments, const std::string& path,
                                   std::size_t count) {
  std::deque<trace::Turn> turns;
  for (auto segment = segments.rbegin(); segment != segments.rend() && turns.size() < count; ++segment) {
    const std::string& process = segment->header.process().name();
    const bool may_hold_it =
        process == node_name || path.starts_with(process == coordinator_name ? front_name : process);
    if (!may_hold_it) continue;
    std::deque<trace::Turn> earlier;
    read_segment(*segment, [&](const trace::Turn& turn) {
      if (unique_path(turn.actor) == path) earlier.push_back(turn);
      if (earlier.size() + turns.size() > count) earlier.pop_front();
    });
    turns.insert(turns.begin(), earlier.begin(), earlier.end());
  }
  return turns;
}

void show_tail(ConsoleSession& session, const Words& arguments) {
  const auto segments = trace::segments_of_run(all_segments(session));
  std::vector<std::string> rows;
  for (const trace::Turn& turn : last_turns(segments, arguments[0], count_in(arguments))) {
    const std::string time = trace::format_time(turn.wall_time);
    const std::string sender = turn.input.peer.path().empty() ? "host" : unique_path(turn.input.peer);
    rows.push_back(session.as_json ? fmt::format(R"({{"time":"{}","from":{},"type":"{}","message":{}}})",
                                                 time, json_string(sender), turn.input.short_type(),
                                                 json_string(turn.input.text()))
                                   : fmt::format("{}  from {}: {}", time, sender, turn.input.text()));
  }
  if (rows.empty()) throw std::runtime_error(fmt::format("the trace has no message to {:?}", arguments[0]));
  session.as_json ? fmt::print("[{}]\n", fmt::join(rows, ",\n")) : fmt::print("{}\n", fmt::join(rows, "\n"));
}

Audit settled_audit(ConsoleClient& client) {
  Audit first = audit(client.survey());
  if (first.strays.empty()) return first;
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  Audit second = audit(client.survey());
  std::ranges::set_intersection(first.strays, second.strays, std::back_inserter(second.problems));
  return second;
}

void show_audit(ConsoleSession& session, const Words&) {
  Audit audit = settled_audit(session.client);
  if (session.as_json) {
    std::ranges::transform(audit.problems, audit.problems.begin(), json_string);
    return fmt::print(
        R"({{"ok":{},"live_requests":{},"leased_pages":{},"total_pages":{},"staging_buffers":{},)"
        "\"cache_copies\":{},\"problems\":[{}]}}\n",
        audit.problems.empty(), audit.live_requests, audit.leased_pages, audit.total_pages,
        audit.staging_buffers, audit.cache_copies, fmt::join(audit.problems, ","));
  }
  fmt::print("{}: {} live requests, {} of {} pages leased, {} staging buffers in use\n",
             audit.problems.empty() ? "ok" : "NOT OK", audit.live_requests, audit.leased_pages,
             audit.total_pages, audit.staging_buffers);
  for (const std::string& problem : audit.problems) fmt::print("  {}\n", problem);
}

constexpr ConsoleCommand all_questions[] = {
    {"why", "", "what holds the cluster up, and what to change", show_why},
    {"top", "", "stages, groups, drafts, tiers and the oldest requests, every second", show_top},
    {"actors", "", "the supervision tree, with mailboxes, message rates and restarts", show_actors},
    {"nodes", "", "the hosts, with their versions, groups and numerics", show_nodes},
    {"inspect", "PATH", "an actor's whole state", show_state},
    {"tail", "PATH [COUNT]", "the last messages to an actor", show_tail},
    {"request", "ID", "one request's timeline, by its id or its X-Request-ID", show_timeline},
    {"collect", "", "copy the other nodes' traces to this host, for `baton replay`", collect},
    {"audit", "", "ask every rank what it holds, and check that each request has a room", show_audit},
};

}  // namespace

std::span<const ConsoleCommand> questions() {
  return all_questions;
}

}  // namespace baton::actors
