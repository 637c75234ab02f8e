// The subcommands of `baton`. Each returns its exit status, or throws an error whose message is for the user.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace baton::cli {

int up(const std::filesystem::path& config_file);
int check(const std::filesystem::path& config_file);

struct ConsoleOptions {
  std::filesystem::path config_file;
  std::optional<std::string> command;  // Unset: read commands from standard input.
  bool json = false;
};

int console(const ConsoleOptions& options);

struct ReplayOptions {
  std::filesystem::path folder;
  std::filesystem::path other_config;
  std::filesystem::path perfetto;
  std::string request;
  std::string until;
  std::string inspect;
  bool why = false;
  bool json = false;
};

int replay(const ReplayOptions& options);

// The front, the HiCache manager or a rank. Only `baton up` starts it.
int child();

}  // namespace baton::cli
