// What a run of `baton bench` is asked to do. Times are in seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "actors/cli/client/number.hpp"

namespace baton::bench {

// Bounds on what a flag or a trace may ask for, so that a slip of the finger cannot fill the memory.
inline constexpr int most_tokens = 10'000'000;
inline constexpr int most_requests = 10'000'000;

inline constexpr double default_duration = 20;

// Both ends are included.
struct TokenRange {
  int least = 1;
  int most = 1;
};

struct Phase {
  double seconds = 0;
  double rate = 0;  // Requests per second.
};

struct Options {
  std::string url = "http://127.0.0.1:30000";
  std::string model;  // Empty: the first model that the server lists.

  double rate = 1;
  std::optional<double> duration;  // Unset: see `arrival_seconds`.
  std::optional<int> requests;
  std::vector<Phase> phases;
  int concurrency = 0;  // 0: an open loop.
  std::optional<int> seed;

  std::string trace;
  double length_scale = 1;
  double time_scale = 1;

  TokenRange prompt_tokens{100, 100};
  TokenRange output_tokens{16, 16};
  int turns = 1;
  double think_time = 0;
  bool chat = false;
  bool token_ids = false;
  bool allow_eos = false;

  std::optional<double> patience;
  int retries = 0;
  double retry_delay = 1;
  bool ignore_retry_after = false;
  double timeout = 600;

  std::string json_file;
  std::string plot_file;
  std::string title;
  std::vector<std::string> compare;

  bool uses_chat() const { return chat || turns > 1; }

  // A trace, or a number of requests, is played to its end unless a duration cuts it short.
  double arrival_seconds() const {
    return duration.value_or(requests || !trace.empty() ? most_seconds : default_duration);
  }
};

}  // namespace baton::bench
