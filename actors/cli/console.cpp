// `baton console`: the commands, and how their answers are printed.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "actors/cli/commands.hpp"
#include "actors/cli/state_folder.hpp"
#include "actors/console/audit.hpp"
#include "actors/console/client.hpp"
#include "config/config.hpp"

namespace baton::cli {
namespace {

using Json = nlohmann::ordered_json;
using actors::ConsoleClient;

constexpr const char* help =
    "actors   the supervision tree: each actor's process, state and restarts\n"
    "audit    ask every rank what it holds, and check that each request has a room\n"
    "help     this list\n"
    "quit     leave\n";

void print(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', false, Json::error_handler_t::replace));
}

Json row_of(const msg::SurveyedActor& actor) {
  const msg::Child& child = actor.child();
  const std::string unasked = child.state().empty() ? "unresponsive" : child.state();
  return {{"path", child.address().path()},
          {"pid", child.pid() == 0 ? Json() : Json(child.pid())},
          {"state", actor.has_summary() ? actor.summary().state() : unasked},
          {"restarts", child.restarts()},
          {"detail", actor.summary().detail()}};
}

// A supervisor's row stands for what it runs: their restarts, and for the front its one process.
Json rows_of(const msg::Survey& survey) {
  Json rows = Json::array();
  for (int index = 0; index < survey.actors_size(); ++index) {
    Json row = row_of(survey.actors(index));
    if (index > 0) {
      const std::string above = rows.back()["path"];
      const msg::Process& process = survey.actors(index).child().address().process();
      if (process.name().starts_with(above)) rows.back()["restarts"] = row["restarts"];
      if (process.name() == above) rows.back()["pid"] = row["pid"];
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

void show_actors(ConsoleClient& client, bool as_json) {
  const Json rows = rows_of(client.survey());
  if (as_json) return print(rows);
  const auto print_line = [](const auto&... cells) {
    fmt::print("{:<28} {:>8}  {:<13} {:>8}  {}\n", cells...);
  };
  print_line("PATH", "PID", "STATE", "RESTARTS", "DETAIL");
  for (const Json& row : rows) {
    print_line(row["path"].get<std::string>(), row["pid"].is_null() ? "-" : row["pid"].dump(),
               row["state"].get<std::string>(), row["restarts"].dump(), row["detail"].get<std::string>());
  }
}

actors::Audit settled_audit(ConsoleClient& client) {
  actors::Audit first = actors::audit(client.survey());
  if (first.strays.empty()) return first;
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  actors::Audit second = actors::audit(client.survey());
  std::ranges::set_intersection(first.strays, second.strays, std::back_inserter(second.problems));
  return second;
}

void show_audit(ConsoleClient& client, bool as_json) {
  const actors::Audit audit = settled_audit(client);
  if (as_json) {
    return print({{"ok", audit.problems.empty()},
                  {"live_requests", audit.live_requests},
                  {"leased_pages", audit.leased_pages},
                  {"total_pages", audit.total_pages},
                  {"staging_buffers", audit.staging_buffers},
                  {"cache_copies", audit.cache_copies},
                  {"problems", audit.problems}});
  }
  fmt::print("{}: {} live requests, {} of {} pages leased, {} staging buffers in use\n",
             audit.problems.empty() ? "ok" : "NOT OK", audit.live_requests, audit.leased_pages,
             audit.total_pages, audit.staging_buffers);
  for (const std::string& problem : audit.problems) fmt::print("  {}\n", problem);
}

void run_command(ConsoleClient& client, const std::string& command, bool as_json) {
  if (command == "actors") return show_actors(client, as_json);
  if (command == "audit") return show_audit(client, as_json);
  if (command == "help") return fmt::print("{}", help);
  throw std::runtime_error(fmt::format("unknown command \"{}\"; try actors, audit or help", command));
}

int run_session(ConsoleClient& client, bool as_json) {
  int status = 0;
  for (;;) {
    if (isatty(STDIN_FILENO)) std::cout << "baton> ";
    std::string command;
    if (!(std::cin >> command) || command == "quit") return status;
    try {
      run_command(client, command, as_json);
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "baton: {}\n", error.what());
      status = 1;
    }
  }
}

}  // namespace

int console(const ConsoleOptions& options) {
  const std::filesystem::path state_dir = config::load_config(options.config_file).cluster.state_dir;
  const msg::Process node = running_node(state_dir);
  static ConsoleClient client(node, socket_folder(state_dir));
  if (!options.command) return run_session(client, options.json);
  run_command(client, *options.command, options.json);
  return 0;
}

}  // namespace baton::cli
