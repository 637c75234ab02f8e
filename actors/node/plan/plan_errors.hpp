// Collects the errors that planning finds in a config, so that one run reports them all.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::cli {

class PlanErrors {
 public:
  // Runs the step, and records the ConfigError if it throws one. Returns whether the step passed.
  template <class Step>
  bool attempt(const Step& step) {
    try {
      step();
      return true;
    } catch (const config::ConfigError& error) {
      add(error.what());
      return false;
    }
  }

  // Skips a line that is already recorded, as happens with a group's replicas or with several nodes.
  void add(const std::string& lines) {
    for (std::size_t start = 0; start < lines.size();) {
      const std::size_t end = std::min(lines.find('\n', start), lines.size());
      const std::string line = lines.substr(start, end - start);
      if (std::ranges::count(lines_, line) == 0) lines_.push_back(line);
      start = end + 1;
    }
  }

  // Throws config::ConfigError, with a line for each refusal.
  void throw_if_any() const {
    if (!lines_.empty()) throw config::ConfigError(fmt::to_string(fmt::join(lines_, "\n")));
  }

 private:
  std::vector<std::string> lines_;
};

}  // namespace baton::cli
