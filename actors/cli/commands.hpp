// The subcommands of `baton`. Each returns its exit status, or throws an error whose message is for the user.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "actors/cli/model_flags.hpp"

namespace baton::cli {

struct UpOptions {
  std::string config_or_model;
  ModelFlags flags;
  std::string node;                        // Empty: the node named like this host.
  std::filesystem::path certificate_file;  // Empty: that node's in tls_dir.
};

int up(const UpOptions& options);

struct CertsOptions {
  std::filesystem::path config_file;
  bool renew = false;
  bool revoke = false;
  int days = 365;
};

int certs(const CertsOptions& options);

struct CheckOptions {
  std::string config_or_model;
  ModelFlags flags;
  std::string node;                    // Empty: each node in turn.
  std::filesystem::path model_folder;  // Empty: the config's model.
  std::string gpu_memory;              // Empty: this host's GPUs.
  std::optional<int> gpu_count;        // Of `gpu_memory` each, for a MODEL.
  bool print_config = false;
};

int check(const CheckOptions& options);

struct ImportOptions {
  std::vector<std::string> files;
  std::filesystem::path model_folder;  // Empty: the commands' model.
  std::string gpu_memory;              // Empty: not known.
};

int import_sglang(const ImportOptions& options);

struct ConsoleOptions {
  std::string config_or_model;
  std::string node;                    // Empty: the first node that runs on this host.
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

// Runs the front, the HiCache manager or a rank. Only `baton up` starts this subcommand.
int child();

}  // namespace baton::cli
