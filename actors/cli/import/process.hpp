// A server or a router of SGLang, with its flags and variables.
#pragma once

#include "actors/cli/import/launch.hpp"
#include "actors/cli/import/setting.hpp"

namespace baton::sglang {

inline constexpr const char* default_port = "30000";  // Of a server, and of the router.

enum class Role { router, prefill, decode, mixed };

std::string to_string(Role role);

struct Process {
  Role role = Role::mixed;
  Place place;
  std::string condition;  // See Launch.
  std::vector<Setting> settings;
  Surroundings surroundings;

  // The last setting of this name, which is the one that counts, or null.
  Setting* find(std::string_view name);
  // Like find(), and marks the setting as taken.
  Setting* take(std::string_view name);
  std::int64_t take_whole(std::string_view name, std::int64_t fallback);
  // The host's path for a path that the process names, given its working folder and its volumes.
  std::string host_path(const std::string& path) const;
};

// In the order of their roles. Throws unless they make up a cluster that baton can run.
std::vector<Process> processes_of(const std::vector<Launch>& launches);

// Throws unless there is a mixed server, or both a prefill and a decode server, and at most one router.
void check_roles(const std::vector<Process>& processes);

// Takes the flag or variable from each process that has it.
std::vector<Setting*> take_all(std::vector<Process>& processes, std::string_view name);

}  // namespace baton::sglang
