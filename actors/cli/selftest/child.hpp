// A program that the self-test runs.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kernels/transport/shared_memory.hpp"

namespace baton::selftest {

using Clock = std::chrono::steady_clock;
using Command = std::vector<std::string>;

// This very program, with these arguments.
Command baton_command(Command arguments);

bool is_on_path(const std::string& program);

// The child is killed when this object is destroyed, and when this process ends in any way.
class Child {
 public:
  // Its standard error goes to `log`, or without one to this process's.
  explicit Child(const Command& command, const std::filesystem::path& log = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // The next line of the child's standard output. Nothing once the output has ended, or the deadline has
  // passed.
  std::optional<std::string> read_line(Clock::time_point deadline = Clock::time_point::max());

  bool has_ended();
  // The child's exit status, or 128 plus the signal that ended it.
  int wait();

 private:
  pid_t pid_;
  kernels::Descriptor output_;
  std::string unread_;
  std::optional<int> status_;
};

}  // namespace baton::selftest
