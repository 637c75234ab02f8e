// The console's commands. Each prints its answer, or throws an error whose message is for the user.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "actors/cli/console/client.hpp"

namespace baton::actors {

struct ConsoleSession {
  ConsoleClient& client;
  const config::Config& config;  // For the node that the console is attached to.
  std::filesystem::path traces;
  bool as_json = false;
  bool has_workers = false;  // Whether the cluster has, or could have, worker nodes.
};

using Words = std::vector<std::string>;

struct ConsoleCommand {
  std::string_view name;
  std::string_view arguments;  // As the help shows them. Arguments in brackets are optional.
  std::string_view help;
  void (*run)(ConsoleSession& session, const Words& arguments);
};

// questions() are the commands that only look. orders() are the commands that change something.
std::span<const ConsoleCommand> questions();
std::span<const ConsoleCommand> orders();

// One of the orders, in reload.cpp.
void reload(ConsoleSession& session, const Words& arguments);

}  // namespace baton::actors
