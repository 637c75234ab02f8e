// `baton selftest`, the GPU self-test: checks and measures baton on this machine. docs/gpu.md describes its
// steps.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace baton::selftest {

struct Options {
  std::string device;              // Empty: cuda if the machine has NVIDIA's driver, or else cpu.
  std::vector<std::string> steps;  // Empty: all.
  std::string deadline = "8m";
  std::filesystem::path output = "selftest";
  std::filesystem::path shape;  // Empty: chosen by the device.
  std::filesystem::path sparse_shape;
  std::string one_step;  // Each step runs in a process of its own. This names that process's step.
};

// In the order in which they run.
std::vector<std::string> step_names();

int run(Options options);

}  // namespace baton::selftest
