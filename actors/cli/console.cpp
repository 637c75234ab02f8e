// `baton console`: reads commands from a terminal, a pipe or the command line.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "actors/cli/chat/line_editor.hpp"
#include "actors/cli/commands.hpp"
#include "actors/cli/config_source.hpp"
#include "actors/cli/console/commands.hpp"
#include "actors/cli/serve/state_folder.hpp"
#include "config/config.hpp"
#include "config/nearest.hpp"
#include "config/nodes.hpp"

namespace baton::cli {
namespace {

using actors::ConsoleCommand;
using actors::ConsoleSession;
using actors::Words;

std::vector<ConsoleCommand> all_commands() {
  std::vector all(actors::questions().begin(), actors::questions().end());
  all.insert(all.end(), actors::orders().begin(), actors::orders().end());
  return all;
}

Words words_of(std::string_view line) {
  std::istringstream stream{std::string(line)};
  Words words;
  for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  return words;
}

std::string usage_of(const ConsoleCommand& command) {
  return fmt::format("{} {}", command.name, command.arguments);
}

void print_help() {
  for (const ConsoleCommand& command : all_commands())
    fmt::print("{:<19} {}\n", usage_of(command), command.help);
  fmt::print("{:<19} leave\n", "quit");
}

void run_command(ConsoleSession& session, const Words& words) {
  if (words.empty()) return;
  if (words[0] == "help") return print_help();
  std::vector<std::string_view> names;
  for (const ConsoleCommand& command : all_commands()) {
    names.push_back(command.name);
    if (command.name != words[0]) continue;
    const Words arguments(words.begin() + 1, words.end());
    const auto most = std::ssize(words_of(command.arguments));
    const auto least = most - std::ranges::count(command.arguments, '[');
    if (std::ssize(arguments) < least || std::ssize(arguments) > most)
      throw std::runtime_error("usage: " + usage_of(command));
    return command.run(session, arguments);
  }
  throw std::runtime_error(fmt::format("unknown command {:?}; try {}", words[0],
                                       config::nearest(words[0], names).value_or("help")));
}

// What may follow the start of a line.
Words choices_after(ConsoleSession& session, std::string_view start) {
  const Words words = words_of(start);
  if (words.empty()) {
    Words names{"help", "quit"};
    for (const ConsoleCommand& command : all_commands()) names.emplace_back(command.name);
    return names;
  }
  if (words[0] == "set")
    return {"enabled", "max_queued_requests", "max_queued_tokens", "max_wait", "max_resume_wait"};
  Words choices;
  if (words[0] == "reload") {
    for (const config::Node& node : session.config.nodes) choices.push_back(node.name);
    return choices;
  }
  const bool takes_id = words[0] == "request" || words[0] == "cancel";
  const msg::Survey survey = session.client.survey();
  for (const msg::SurveyedActor& actor : survey.actors()) {
    if (!takes_id) choices.push_back(actors::unique_path(actor.child().address()));
    for (const auto& request : actor.summary().vitals().requests().live()) {
      if (takes_id) choices.push_back(request.name());
    }
  }
  return choices;
}

config::Config node_to_ask(const config::Config& whole, const std::string& name) {
  if (!name.empty() || whole.nodes.empty()) return config::for_node(whole, name);
  // A front node sees more than a worker.
  for (const bool takes_workers : {false, true}) {
    for (const config::Node& node : whole.nodes) {
      config::Config config = config::for_node(whole, node.name);
      if ((takes_workers || !config.is_worker()) && is_running(config)) return config;
    }
  }
  return config::for_node(whole, whole.nodes.front().name);
}

int run_session(ConsoleSession& session) {
  std::optional<chat::LineEditor> editor;
  if (isatty(STDIN_FILENO))
    editor.emplace("baton> ", [&](std::string_view start) { return choices_after(session, start); });
  const auto read_line = [&]() -> std::optional<std::string> {
    if (editor) return editor->read_line();
    std::string line;
    return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
  };
  int status = 0;
  while (const auto line = read_line()) {
    if (words_of(*line) == Words{"quit"}) break;
    try {
      run_command(session, words_of(*line));
      std::fflush(stdout);
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "baton: {}\n", error.what());
      status = editor ? 0 : 1;
    }
  }
  return status;
}

}  // namespace

int console(const ConsoleOptions& options) {
  const ConfigSource source(options.config_or_model);
  if (source.is_model() && !std::filesystem::exists(source.file())) {
    throw std::runtime_error(
        fmt::format("{0} is not a config file, and `baton up {0}` has not run; if it ran with --state-dir, "
                    "name the {1} in that folder",
                    options.config_or_model, source.file().filename().string()));
  }
  const config::Config config = node_to_ask(load_config_or_running(source.file()), options.node);
  const std::filesystem::path& state_dir = config.cluster.state_dir;
  static actors::ConsoleClient client(config, running_node(config), socket_folder(state_dir));
  ConsoleSession session{client, config, trace_folder(state_dir), options.json,
                         !config.nodes.empty() && !config.is_worker()};
  if (!options.command) return run_session(session);
  run_command(session, words_of(*options.command));
  return 0;
}

}  // namespace baton::cli
