// Shows one file's download on standard error: a bar on a terminal, and elsewhere a line for each tenth.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace baton::model {

class ProgressBar {
 public:
  ProgressBar(std::string name, std::optional<std::uint64_t> total_bytes, std::uint64_t first_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(std::uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::uint64_t bytes, int percent, Clock::time_point now) const;

  std::string name_;
  std::uint64_t total_bytes_;  // 0 if unknown.
  std::uint64_t first_bytes_;  // What an earlier run left, which does not count for the rate.
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_at_ = started_;
  int shown_percent_ = 0;
  bool is_terminal_;
  bool is_drawn_ = false;
};

}  // namespace baton::model
