// `baton verify`: whether a served model recalls facts from anywhere in its context, and agrees with another
// server. A cache setting can lose either without any error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace baton::verify {

inline constexpr int most_facts = 16;

struct Options {
  std::string url = "http://127.0.0.1:30000";
  std::string other_url;
  std::string start;
  std::vector<int> lengths;
  int facts = 8;
  double min_recall = 0.75;
  double tolerance = 0.5;
  std::uint32_t seed = 1;
  bool json = false;
};

// Returns 1 if any length fails. Throws if a server cannot be asked.
int run(const Options& options);

}  // namespace baton::verify
